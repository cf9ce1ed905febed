"""The radio (V2V) protocol: what a driver asks about a road that it cannot see, and how replies are made and fused."""
