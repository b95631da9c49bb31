"""Symbolic tables in files, with a module or a folder for each format."""
