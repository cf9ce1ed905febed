"""What a stack under test is told, and the built-in stacks."""
