"""From files and requests to a cleaned tally: formats, reduction and the rules for values."""

import os

# Or Polars refuses a whole file for a time zone such as +05:30, even in a column that is not used.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
