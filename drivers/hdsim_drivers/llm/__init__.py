"""Language models behind one interface: `specs.open_model` gives a `Model`, which answers `Request`s."""
