"""Methods that maximise the joint likelihood."""
