"""The director: a language-model adversary, trained by reinforcement learning, that gives drivers their lapses."""
