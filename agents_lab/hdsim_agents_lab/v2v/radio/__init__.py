"""What one driver can ask another about a road that it cannot see, and how the answer is made and weighed."""
