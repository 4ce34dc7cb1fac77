"""Average each person's rows.

A row's gain is known only once the whole table's classes and groups are resolved. So the rows are
read once for that, and set aside by a hash of the person. The people are then averaged in turns.
"""
