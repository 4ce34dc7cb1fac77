"""Input mistakes that leave a valid table which means something else. docs/doubts.md lists the signs.

A doubt blocks a certificate, so each needs evidence: honest tables must hardly ever raise one.
"""
