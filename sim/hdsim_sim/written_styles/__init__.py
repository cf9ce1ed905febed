"""From descriptions to drivers in an episode: writing styles, test-driving them, and acting them out."""
