"""The map compiler: the passes that turn parsed OpenDRIVE into lane tables."""
