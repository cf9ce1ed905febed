"""`hdsim score`: scores a CARLA Leaderboard results file again."""

from pathlib import Path
from typing import Annotated

import typer

from hdsim_cli.options import AsJson, shared
from hdsim_cli.output import json_text


def score(
    results: Annotated[
        Path, typer.Argument(help="A results JSON of the CARLA Leaderboard or Bench2Drive.", metavar="RESULTS.json")
    ],
    rules: Annotated[str, shared("rules")] = "1.0",
    as_json: AsJson = False,
) -> None:
    """Recompute the driving scores in a CARLA Leaderboard results file, from its infractions and route completion."""
    from hdsim_evaluation.metrics.results_file import score_results
    from hdsim_evaluation.text_table import render_grid

    document = score_results(results, rules)
    if as_json:
        print(json_text(document))
        return
    rows = [["Route", "Score", "Completion", "Infractions"]]
    for route in document["routes"]:
        infractions = ", ".join(f"{key}: {count}" for key, count in route["infractions"].items()) or "none"
        rows.append([str(route["route_id"]), f"{route['score']:.2f}", f"{route['completion']:.1f}%", infractions])
    rows.append(["Mean", f"{document['mean_score']:.2f}", f"{document['mean_completion']:.1f}%", "n/a"])
    print(f"Driving scores under the {document['rules']} rules\n\n{render_grid(rows)}")
    if rates := [[key, f"{rate:.3f}"] for key, rate in sorted(document["infractions_per_km"].items())]:
        print("\n" + render_grid([[f"Over {document['distance_km']:.2f} km", "Per km"], *rates]))
