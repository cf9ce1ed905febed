"""The lane graph of a map, as arrays."""
