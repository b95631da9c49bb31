"""Cells as text: in the notation of the field, and in brief for a printed table."""
