"""The set-up shared by `lab explore` and `lab uncertainty`: options, language model, blind spots and seed loop."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from json import dumps
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from hdsim.errors import InputError, suggest
from hdsim.recording.parquet import write_table
from hdsim.roads.load import load_map
from hdsim.stack.source_digests import stack_digests
from hdsim_agents_lab.common.options import Texts, load_class, named
from hdsim_agents_lab.v2v.radio.answers import ByModel, ByRule, Prompts
from hdsim_agents_lab.v2v.tables import Tables
from hdsim_agents_lab.v2v.task.fleet import SETTINGS, TUNING_SEED, draw_fleet, draw_round
from hdsim_agents_lab.v2v.task.layouts import TASKS, Task
from hdsim_agents_lab.v2v.task.rounds import Round
from hdsim_agents_lab.v2v.task.survey import TaskSite, survey
from hdsim_drivers.llm.ledger import Ledger
from hdsim_drivers.llm.specs import open_model
from hdsim_evaluation.campaign.summary import command_line
from hdsim_evaluation.resuming import JOURNAL_FOLDER, inputs_of, journal_in
from hdsim_sim.console import progress_bar
from hdsim_sim.own_files import refuse_foreign
from hdsim_sim.settings import Settings
from hdsim_sim.warm_up import warm_up_aloud

MAY_CHANGE = {"seeds", "replays", "llm_max_calls", "llm_max_tokens"}  # options that may differ when a study is resumed
CALLS = "calls"  # the table of every request to the model, with its reply

Advance = Callable[[], None]  # called after each round
SeedWork = Callable[[int, Advance], Tables]


class FleetOptions(Settings):
    """The study chooses each size that is None, to suit `quick` and `llm`."""

    seed: int = Field(default=0, ge=0, lt=2**62)
    seeds: int | None = Field(default=None, ge=1, le=10_000)
    quick: bool = False
    map: str = "town"
    task: Texts = Field(default=[])
    agents: int = Field(default=5, ge=3, le=8)
    rounds: int | None = Field(default=None, ge=1, le=100_000)  # for each agent, in each setting of diversity
    method: Texts = Field(default=[])
    replays: int = Field(default=4, ge=0, le=1000)
    llm: str = "library"
    llm_max_calls: int | None = Field(default=None, ge=0)
    llm_max_tokens: int | None = Field(default=None, ge=0)

    def seed_range(self, default_count: int) -> range:
        return range(self.seed, self.seed + (self.seeds or default_count))

    def command(self, study: str) -> str:
        return command_line(["lab", study], self.model_dump(exclude_defaults=True))


class FleetSetup:
    def __init__(self, options: FleetOptions, kind: type, overwrite: bool, by_rule: bool = False) -> None:
        """`kind` is the base class of what the study compares: `Selector` or `Estimator`."""
        self.options, self._overwrite = options, overwrite
        self.classes = [load_class("--method", spec, (kind, Prompts, Task)) for spec in options.method]
        self.model = open_model(options.llm, Ledger(options.llm_max_calls, options.llm_max_tokens))
        prompts = list(named(self.classes, Prompts).values())
        if len(prompts) > (self.model is not None):
            raise InputError(f"--method: {prompts[-1].__name__} is a set of prompts. One may be given, with --llm.")
        self.prompts: Prompts = (prompts or [Prompts])[0]()
        self.answerer = ByModel(self.model, self.prompts) if self.model and not by_rule else ByRule()
        for name in options.task:
            if name.lower() not in TASKS:
                raise InputError(f"--task '{name}' is not known. {suggest(name, TASKS)}")
        chosen = {name.lower(): TASKS[name.lower()] for name in options.task} | named(self.classes, Task, TASKS)
        self._tasks = {name: task() for name, task in (chosen or TASKS).items()}
        self._map_name = load_map(options.map).name

    @cached_property
    def sites(self) -> dict[str, list[TaskSite]]:
        return self.sites_on(self.options.map)

    def sites_on(self, map_name: str) -> dict[str, list[TaskSite]]:
        warm_up_aloud()
        return survey(map_name, self._tasks, self.options.agents - 1)

    def round(self, seed: int, setting: str, number: int, clear_cut: bool = True) -> Round:
        fleet = draw_fleet(seed, self.options.agents, SETTINGS[setting])
        return Round(draw_round(self.sites, fleet, seed, number, clear_cut))

    def notes(self, seeds: range) -> list[str]:
        counts = ", ".join(f"{len(self.sites.get(name, ()))} for {name}" for name in self._tasks)
        notes = [f"Sites on {self._map_name}: {counts}. Each task that has any gets as many rounds."]
        return notes + [f"Seeds from {TUNING_SEED:,} on are those for tuning."] * (seeds[-1] >= TUNING_SEED)

    def run_seeds(self, folder: Path, seeds: Sequence[int], rounds: Callable[[int], int], work: SeedWork) -> Tables:
        """Run `work` on each seed, and join the tables. A journal keeps finished seeds, so that a study can resume."""
        files = {name: each for spec in self.options.method for name, each in stack_digests(spec, {}).items()}
        flags, inputs = self.options.model_dump(exclude=MAY_CHANGE), inputs_of([self.options.map], files)
        parts: dict[str, list[pa.Table]] = {}
        with (
            journal_in(folder, flags, self._overwrite, inputs) as journal,
            progress_bar("{task.percentage:.0f}%") as bar,
        ):
            task, done = bar.add_task("Rounds", total=sum(map(rounds, seeds))), 0

            def play(seed: int) -> list[str]:
                refuse_foreign(folder, [f"{JOURNAL_FOLDER}/{seed}-*.parquet"])
                tables = work(seed, partial(bar.advance, task))
                if self.model and self.model.record:
                    tables[CALLS] = pa.Table.from_pylist(list(map(_call_row, self.model.record)))
                    self.model.record.clear()
                for name, table in tables.items():
                    seeded = table.add_column(0, "seed", pa.array([seed] * len(table), pa.int64()))
                    write_table(journal.folder / f"{seed}-{name}.parquet", seeded)
                return list(tables)

            for seed in seeds:
                for name in journal.once(f"seed-{seed}", partial(play, seed)):
                    parts.setdefault(name, []).append(pq.read_table(journal.folder / f"{seed}-{name}.parquet"))
                bar.update(task, completed=(done := done + rounds(seed)))
        return {name: pa.concat_tables(each, promote_options="permissive") for name, each in parts.items()}

    def usage_notes(self, tables: Tables) -> list[str]:
        if CALLS not in tables:
            return []
        calls, llm = tables[CALLS], self.options.llm
        rejected = len(calls) - calls["error"].null_count
        return [f"{len(calls):,} requests went to {llm}, and {rejected:,} replies were rejected. See calls.parquet."]


def _call_row(exchange: Mapping[str, Any]) -> dict[str, Any]:
    request, reply = exchange["request"], exchange["reply"]
    return {
        "purpose": exchange["purpose"],
        "prompt": "\n\n".join(message["content"] for message in request["messages"]),
        "outside": dumps(request["outside"]),
        "reply": reply["text"],
        "probabilities": dumps(reply["probabilities"]),
        **{name: reply[name] for name in ("error", "cached", "prompt_tokens", "completion_tokens")},
    }
