"""The Python interface: what each command does, without the printing."""
