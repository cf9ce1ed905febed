"""The layer for research on the simulator's drivers. It holds no study yet."""
