"""The page of one episode, and the pieces that a campaign's page shares with it."""
