"""The YAML format of scenario files: schemas, reading and writing."""
