"""Driving metrics: surrogate safety measures, comfort, crash types, route progress and pass conditions."""
