"""Tables as text: delimited files, as `aggregate` and `read` both read them, and the screen."""
