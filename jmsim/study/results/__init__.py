"""Reading a stored study."""
