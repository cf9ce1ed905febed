"""The pedestrian network of a map: sidewalks, and crossings between them."""
