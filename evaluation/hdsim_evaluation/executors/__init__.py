"""Worker pools that run episodes in parallel: processes of this machine, or a Ray cluster."""
