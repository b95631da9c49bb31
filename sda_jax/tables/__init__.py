"""pandas columns of symbolic cells, their constructors, and their way to and from the core."""
