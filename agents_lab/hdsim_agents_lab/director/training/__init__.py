"""Reinforcement learning of the director with GRPO, RLOO, PRIME, LAD and SEAL, and the study `hdsim lab train`."""
