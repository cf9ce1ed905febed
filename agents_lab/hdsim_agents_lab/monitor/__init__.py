"""A runtime monitor that predicts the stack's crashes: the Hide-and-Seek method, with a conformal alarm threshold."""
