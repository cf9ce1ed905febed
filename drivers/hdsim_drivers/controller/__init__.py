"""The one competent controller. It is given a scene, its vehicle and its route: never the truth, never a style."""
