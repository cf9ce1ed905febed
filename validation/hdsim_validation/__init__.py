"""Studies and benchmarks that measure hdsim itself. Only the command line imports them."""
