"""One object for each type of variable. `base.py` says what such an object does."""
