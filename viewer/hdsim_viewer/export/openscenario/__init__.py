"""An episode as ASAM OpenSCENARIO XML. It needs the extra `export`."""
