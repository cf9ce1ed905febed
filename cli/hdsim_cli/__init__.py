"""The `hdsim` command. Its flags are public, and none of its Python names is."""

__all__: list[str] = []
