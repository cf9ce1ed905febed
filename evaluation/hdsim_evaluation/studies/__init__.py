"""Studies of the simulator itself: how human, how clean and how fast its traffic is."""
