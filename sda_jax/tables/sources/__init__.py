"""`Source`, the one way in for tables: in memory, on devices, in files or in several processes."""
