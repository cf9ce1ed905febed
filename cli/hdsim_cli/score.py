"""`hdsim score`"""

from pathlib import Path
from typing import Annotated, Any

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
    """Score Leaderboard results anew, from their infractions and route completion."""
    from hdsim_evaluation.metrics.results_file import score_results

    document = score_results(results, rules)
    if as_json:
        print(json_text(document))
    else:
        _print_tables(document)


def _print_tables(document: dict[str, Any]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    routes = Table(
        Column("Route", "Mean", overflow="fold"),
        Column("Score", f"{document['mean_score']:.2f}", justify="right"),
        Column("Completion", f"{document['mean_completion']:.1f}%", justify="right"),
        Column("Infractions", overflow="fold"),
        title=f"Driving scores under the {document['rules']} rules",
        box=box.SIMPLE,
        show_footer=True,
    )
    for route in document["routes"]:
        infractions = ", ".join(f"{count} {key}" for key, count in route["infractions"].items())
        routes.add_row(str(route["route_id"]), f"{route['score']:.2f}", f"{route['completion']:.1f}%", infractions)
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(routes)
    if document["infractions_per_km"]:
        rates = Table(f"Over {document['distance_km']:.2f} km", Column("Per km", justify="right"), box=box.SIMPLE)
        for key, rate in sorted(document["infractions_per_km"].items()):
            rates.add_row(key, f"{rate:.3f}")
        console.print(rates)
