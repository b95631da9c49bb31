"""The files of the SODAS software: its `.sds` text, and the XML of its successor ASSO."""
