"""The built-in stacks `basic` and `careful`, and the sensor model that feeds any stack under test."""
