"""Language models behind one interface: `specs.open_model` gives a `LanguageModel`, which answers `Request`s."""
