"""The episode viewer: shows an episode as an HTML page, and exports it as a GIF, CSV or OpenSCENARIO."""
