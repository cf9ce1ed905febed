"""The YAML formats of logical and concrete scenarios: schemas, reading and writing."""
