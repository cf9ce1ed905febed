"""Car-following calibration: fitting a population of drivers to recordings, and measuring the fit."""
