"""`hdsim realism`: how closely simulated drivers match recorded people."""
