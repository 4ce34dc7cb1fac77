"""From files and requests to a cleaned tally: formats, reduction and the rules for values."""
