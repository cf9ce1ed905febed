"""Does a driver's uncertainty predict its mistakes? Uncertainty quantification, and `hdsim lab uncertainty`."""
