"""Exports a saved episode as a GIF, CSV or OpenSCENARIO."""
