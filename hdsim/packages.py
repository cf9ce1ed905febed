"""The names of hdsim's own packages, by which their files and frames are told from a user's."""

PACKAGES = (
    "hdsim",
    "hdsim_drivers",
    "hdsim_sim",
    "hdsim_viewer",
    "hdsim_carla",
    "hdsim_scenarios",
    "hdsim_evaluation",
    "hdsim_agents_lab",
    "hdsim_validation",
    "hdsim_cli",
)
