"""The outputs of a campaign: report.html, the terminal's text, junit.xml and the Leaderboard's results file."""
