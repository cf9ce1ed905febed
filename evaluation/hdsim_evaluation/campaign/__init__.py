"""Campaigns: many episodes of one stack, planned, run on workers, resumed and summarised."""
