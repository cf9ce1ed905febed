"""The CARLA backend: runs episodes in a server's world through the `carla` client, with calls that 0.9.15 has too."""
