"""Training the director: one loop, with the methods as small parts."""
