"""The actors of a logical scenario: where and when each starts, and the triggers that it then acts on."""
