"""What a running process needs: child processes, leases, signals, scratch folders and logs."""
