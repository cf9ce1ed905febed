"""Drivers at blind spots who ask each other by radio (V2V): the environment of `lab explore` and `lab uncertainty`."""
