"""OpenSCENARIO XML 1.0 to 1.3: its reader, and the storyboard that turns a file into a timeline."""
