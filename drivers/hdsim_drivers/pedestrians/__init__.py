"""The pedestrian model: walking along sidewalks, and crossing by lights and gap acceptance."""
