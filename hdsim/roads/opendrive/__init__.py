"""The OpenDRIVE reader: parses a file into roads, lanes, junctions and signals, and evaluates its geometry."""
