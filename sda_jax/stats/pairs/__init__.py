"""The kernels that fill a distance matrix, a tile at a time."""
