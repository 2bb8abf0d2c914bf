"""Named columns from files of any format, and from tables in memory."""
