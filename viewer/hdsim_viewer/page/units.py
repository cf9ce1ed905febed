"""Figures as pages and animations write them. Speeds are in km/h, as in the verdicts' sentences."""

from collections.abc import Mapping

KMH = 3.6  # in 1 m/s

MARGINS = {  # name and unit
    "ttc": ("Time to collision", "s"),
    "pet": ("Post-encroachment", "s"),
    "clearance": ("Clearance", "m"),
    "braking": ("Braking", "m/s²"),
    "rss_margin": ("RSS margin", "m"),
}


def kmh(speed: float) -> str:
    return f"{abs(speed) * KMH:.0f} km/h"


def metres(gap: float) -> str:
    """A gap of a few centimetres must not read as none."""
    return f"{gap:.2f} m" if gap < 1.0 else f"{gap:.1f} m"


def margin_facts(margins: Mapping[str, float | None]) -> dict[str, str]:
    """Those that apply, by name."""
    known = {key: value for key in MARGINS if (value := margins.get(key)) is not None}
    return {MARGINS[key][0]: margin_figure(key, value) + f" {MARGINS[key][1]}" for key, value in known.items()}


def margin_figure(key: str, value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}" if key == "clearance" and 0.0 < value < 1.0 else f"{value:.1f}"
