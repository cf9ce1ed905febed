"""Reinforcement learning of the adversary that chooses drivers' lapses, with GRPO, RLOO, PRIME, LAD and SEAL."""
