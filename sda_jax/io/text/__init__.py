"""The layouts of a symbolic table in CSV, TSV and workbooks."""
