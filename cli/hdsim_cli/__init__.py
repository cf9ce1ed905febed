"""The `hdsim` command line. Its flags are public; none of its Python names is."""

__all__: list[str] = []
