"""What users do with one column: the `.sda` accessor, and conversions between types."""
