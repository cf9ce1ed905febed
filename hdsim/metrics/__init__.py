"""What is measured during a run as well as after it."""
