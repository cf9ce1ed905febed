"""The simulators that `hdsim bench peers` times."""
