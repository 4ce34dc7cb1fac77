"""The database's tables, and the queries on them.

A function that reads or changes a project's rows takes the project and puts it in the WHERE
clause, so another project's row is never fetched. The worker and `verify` serve every project.
The functions that they need for that have names ending in `_in_any_project`.
"""
