"""Roads, the engine, the stack interface, recording and measures."""
