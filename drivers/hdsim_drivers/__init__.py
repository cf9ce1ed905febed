"""Human-like drivers and the built-in stacks."""
