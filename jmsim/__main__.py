"""`python -m jmsim`, for jobs whose PATH lacks the `jmsim` script."""

from jmsim.cli.main import main

if __name__ == "__main__":
    main(prog_name="jmsim")
