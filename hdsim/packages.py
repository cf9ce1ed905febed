"""The import packages that make up hdsim, lowest layer first."""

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
