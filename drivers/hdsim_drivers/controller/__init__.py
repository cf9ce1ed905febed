"""The rule-based controller that every driver runs. It gets a perceived scene, never the truth or a style."""
