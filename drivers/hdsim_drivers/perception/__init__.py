"""From the truth to a perceived scene: sensing, then the edits of a perception program."""
