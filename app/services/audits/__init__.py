"""Accept, run, find, report and verify audits."""
