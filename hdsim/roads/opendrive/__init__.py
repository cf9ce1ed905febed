"""OpenDRIVE files, read into a model of their own terms."""
