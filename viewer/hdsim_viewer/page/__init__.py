"""The HTML report of one episode with its replay player, parts of which a campaign's report shares."""
