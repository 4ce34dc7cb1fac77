"""Input mistakes that leave a valid table with another meaning. docs/doubts.md lists the signs.

A doubt blocks a certificate, so each needs evidence: honest tables must hardly ever raise one.
"""
