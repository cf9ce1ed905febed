"""Road maps: OpenDRIVE files and built-in maps, compiled into a lane graph of arrays."""
