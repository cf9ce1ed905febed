"""The V2V protocol: what a driver asks about a road that it cannot see, and how reports are made and fused."""
