"""The names of the files in an episode's folder, and the version of their format."""

FORMAT = 1

SUMMARY_FILE = "episode.json"
TRAJECTORIES_FILE = "trajectories.parquet"
EVENTS_FILE = "events.jsonl"
TIMELINE_FILE = "timeline.json"
ROUTE_FILE = "route.json"
LIGHTS_FILE = "lights.parquet"
CONTROLS_FILE = "controls.parquet"
READINGS_FILE = "readings.parquet"  # the actors' states as another simulator reported them
CURVES_FILE = "curves.parquet"
REPLIES_FILE = "replies.jsonl"
STYLES_FILE = "styles.json"
FINDINGS_FILE = "findings.json"
