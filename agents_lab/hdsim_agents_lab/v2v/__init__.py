"""Vehicle-to-vehicle questions: the task and the radio that the studies of peers and of uncertainty share."""
