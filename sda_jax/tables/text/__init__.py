"""Delimited text, as `aggregate` and `read` both read it."""
