"""The lamps of OpenDRIVE's own types of traffic light for vehicles, which OpenSCENARIO switches one by one."""

Lamps = tuple[str, ...]  # their colours, from the top down

USUAL_TYPE, USUAL_LAMPS = "1000001", ("red", "amber", "green")

_ARROWS = ("", *map(str, range(10, 101, 10)))
_LAMPS: dict[tuple[str, str], Lamps] = {  # by type and subtype
    (USUAL_TYPE, ""): USUAL_LAMPS,
    **{("1000011", subtype): USUAL_LAMPS for subtype in ("10", "20", "30", "40", "50")},
    ("1000009", "10"): ("red", "amber"),
    ("1000009", "20"): ("amber", "green"),
    ("1000009", "30"): ("red", "green"),
    **{("1000010", subtype): ("amber", "green") for subtype in ("10", "20")},
    **{("1000008", subtype): ("amber",) for subtype in _ARROWS},
    **{("1000012", subtype): ("green",) for subtype in _ARROWS},
}


def lamps_of(type_: str, subtype: str) -> Lamps | None:
    """None for a type that is not one of these."""
    return _LAMPS.get((type_.replace(".", ""), "" if subtype in ("-1", "none") else subtype))


def lamp_states(lamps: Lamps, colour: str) -> str:
    """A light's state as OpenSCENARIO gives it. A head that lacks the colour is dark, but shows red for amber."""
    lit = "red" if colour == "amber" and colour not in lamps else colour
    return ";".join("on" if lamp == lit else "off" for lamp in lamps)
