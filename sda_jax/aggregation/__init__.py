"""From records to a symbolic table."""
