"""The interface between hdsim and a driving stack."""
