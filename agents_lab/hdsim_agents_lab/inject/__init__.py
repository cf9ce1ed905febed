"""`hdsim lab inject`: how often planted instructions change a deliberating driver's choice."""
