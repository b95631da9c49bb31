"""Symbolic tables in files, with one module for each format."""
