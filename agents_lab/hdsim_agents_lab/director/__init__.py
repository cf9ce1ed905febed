"""A learnt adversary, the "director": a language model that picks which driver has a lapse of attention, and when."""
