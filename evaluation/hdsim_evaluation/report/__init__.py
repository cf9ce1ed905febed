"""What a campaign is read through: a table, a page and a JUnit file."""
