"""The revival process (Dempsey 2015): a Gaussian marker described by the time left to live."""
