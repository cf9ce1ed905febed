"""What a campaign with `--against` found: its regressions by group, apart from what both stacks fail."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from hdsim_evaluation.campaign_file import Campaign, Row
from hdsim_evaluation.mechanisms.groups import title_of
from hdsim_evaluation.regression.problems import Problem, about_the_other, compared_problems, counted, phrase
from hdsim_evaluation.report.incidents import collisions_of, violations_of

LISTED = 8  # groups in the terminal; the report has all
NOT_CLAIMED = {
    "untested": "the other stack was not put to the same test",
    "unrepeated": "a stack did otherwise when it was run again",
}


class Example(NamedTuple):
    anchor: str  # the link target of its replay
    row: Row
    problem: Problem
    rank: tuple[Any, ...]  # the worst is the least

    @property
    def text(self) -> str:
        if not (failure := self.problem.failure):
            return self.problem.text
        where = f"at {failure['place']}" if failure["place"] else "off the road"
        return f"{failure['id']}  {failure['verdict']}  {failure['type']} {where}. {failure['evidence']['text']}"


class Group(NamedTuple):
    name: str
    examples: list[Example]  # the worst first
    shared: int  # how many more of this group both stacks have

    @property
    def title(self) -> str:
        problem = self.examples[0].problem
        return title_of(self.name) if problem.failure else f"It {phrase(problem.kind)}"


def group_of(problem: Problem) -> str:
    """A collision's group. Other problems go by their kind."""
    return str(problem.failure["group"]) if problem.failure else problem.kind


def _named(stack: object, args: dict[str, Any]) -> str:
    return f"{stack}" + f" ({', '.join(f'{key}={value}' for key, value in args.items())})" * bool(args)


class Regressions:
    def __init__(self, campaign: Campaign) -> None:
        flags, self._rows = campaign["flags"], campaign["episodes"]
        self.stack = _named(flags["stack"], flags.get("stack_arg", {}))
        self.other = _named(flags["against"], flags.get("against_arg", {}))
        found, self.shared = defaultdict[str, list[Example]](list), Counter[str]()
        self._not_claimed = defaultdict[str, list[str]](list)
        for number, row in enumerate(self._rows):
            crashes, violations = iter(collisions_of(row)), iter(violations_of(number, row))
            for problem, comparison in compared_problems(row):
                crash = next(crashes) if problem.failure else None
                anchor = crash.anchor if crash else next(violations).anchor if problem.violation else None
                if comparison["standing"] == "regression":
                    rank = (0, crash.rank) if crash else (1, number)
                    found[group_of(problem)].append(Example(anchor or f"episode-{number}", row, problem, rank))
                elif comparison["standing"] == "shared":
                    self.shared[group_of(problem)] += 1
                else:
                    self._not_claimed[comparison["standing"]].append(f"In {row['path']}, {comparison['note']}.")
        groups = (Group(name, sorted(some, key=lambda it: it.rank), self.shared[name]) for name, some in found.items())
        self.groups = sorted(groups, key=lambda group: group.examples[0].rank)

    @property
    def headline(self) -> str:
        if count := sum(len(group.examples) for group in self.groups):
            found = f"{counted(count, 'regression')} in {counted(len(self.groups), 'group')}"
            return f"{self.stack} has {found}, against {self.other}"
        if about_the_other(self._rows):
            return f"Too little was compared to judge {self.stack} against {self.other}"
        unsure = sum(map(len, self._not_claimed.values()))
        return f"{self.stack} showed no regression against {self.other}" + (
            f", but {counted(unsure, 'problem')} could not be compared" * bool(unsure)
        )

    def remarks(self) -> Iterator[str]:
        """Sentences on all that is no regression."""
        if self.shared:
            yield f"Both stacks have these: {', '.join(f'{name} ({n})' for name, n in self.shared.most_common())}."
        if old := [group.name for group in self.groups if group.shared and group.examples[0].problem.failure]:
            yield (
                f"So {' and '.join(old)} may not be what changed: a group says how this stack fails, "
                "and an old fault can make a crash of a new one."
            )
        for standing, notes in self._not_claimed.items():
            yield f"Not counted, since {NOT_CLAIMED[standing]}: {counted(len(notes), 'problem')}. {notes[0]}"
        pairs = [(row, row["against"]) for row in self._rows if "against" in row]
        if only := sum(bool(other["collisions"]) and not row["failures"] for row, other in pairs):
            yield f"Only the other stack collided in {counted(only, 'episode')}."
        if faults := [(row, other["error"]) for row, other in pairs if other["error"]]:
            first = f"In {faults[0][0]['path']}: {faults[0][1].strip().splitlines()[-1]}"
            episodes = counted(len(faults), "episode")
            yield f"The other stack broke down in {episodes}, which is not held against this one. {first}"
        alike = sum(other["differs_from"] is None and not other["error"] for _, other in pairs)
        own, theirs = (sum(other["runs"].get(name, 0) for _, other in pairs) for name in ("stack", "other"))
        yield (
            f"The two drove alike in {alike:,} of {counted(len(pairs), 'episode')}. "
            f"Comparing them took {counted(own, 'run')} of this stack, and {theirs:,} of the other."
        )

    def text(self, width: int) -> list[str]:
        """Paragraphs for the terminal."""
        parts = [self.headline]
        for group in self.groups[:LISTED]:
            title = f"{group.name} ({len(group.examples)}): {group.title}"
            told = textwrap.fill(group.examples[0].text, min(width, 120), initial_indent="  ", subsequent_indent="  ")
            parts.append(f"{title}\n{told}")
        if len(self.groups) > LISTED:
            parts.append(f"The report has {len(self.groups) - LISTED} more.")
        return [*parts, "\n".join(self.remarks()), "All that this stack did, regression or not:"]


def regressions_of(campaign: Campaign) -> Regressions | None:
    return Regressions(campaign) if campaign["flags"].get("against") else None
