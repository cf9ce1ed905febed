"""Finds the encounters on which to train the learnt adversary: those where one lapse makes the stack fail.

In nearly every encounter no lapse makes a good stack fail, and a group of rollouts that all miss teaches nothing. So
the director trains on encounters in which some lapse is known to work. It is never shown that lapse.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

from hdsim.errors import InputError
from hdsim_agents_lab.director.encounter_templates import EncounterTemplate, TemplatePlacer
from hdsim_agents_lab.director.grammar import DECISION_TIMES, DEGREES, Direction, name_of
from hdsim_agents_lab.director.rollout import RolloutTree
from hdsim_evaluation.search.adversaries import EncounterCategory, adversarial_drivers, sites_by_category
from hdsim_evaluation.search.space import Random, SearchSpace, mutated, pick
from hdsim_scenarios.encounters import Encounter

GUESSING = 0.35  # share of the budget that goes on new encounters, before any template is mutated
CRASH_CREDIT = 0.1  # what an unavoidable crash earns a category of encounter, where a failure earns 1
PRIOR_EPISODES, PRIOR_YIELD = 10.0, 0.03
RETIMING = 0.15  # chance that a mutated template gets another decision time and lapse length
PATIENCE = 10  # errors of the stack in a row, after which the search gives up

Answer = tuple[int, Direction]  # the number of a decision, and the direction that is given then


class _SeedSearch:
    def __init__(self, space: SearchSpace, random: Random) -> None:
        self.space, self.random = space, random
        self.placer, self.niches = TemplatePlacer(space), sites_by_category(space)
        self.answers: dict[EncounterTemplate, Answer] = {}
        self.spent, self.found = Counter[EncounterCategory](), Counter[EncounterCategory]()
        self.earned = defaultdict[EncounterCategory, float](float)

    def _retimed(self, name: str, lapse: str) -> Answer:
        degree = pick(self.random, list(DEGREES), [1.0 + 3.0 * share for share in DEGREES.values()])
        return int(self.random.integers(len(DECISION_TIMES))), (name, lapse, degree)

    def guess(self) -> tuple[EncounterCategory, Encounter, Answer]:
        """A new encounter and a lapse to try. A category that already has templates is drawn less often."""
        random, niches = self.random, list(self.niches)
        odds = [(self.earned[n] + PRIOR_YIELD * PRIOR_EPISODES) / (self.spent[n] + PRIOR_EPISODES) for n in niches]
        niche = pick(random, niches, [own / (1 + self.found[n]) ** 2 for own, n in zip(odds, niches, strict=True)])
        settings = self.niches[niche]
        site, way = pick(random, settings, [float(site.path.speeds[site.focus]) + 1.0 for site, _ in settings])
        driver = adversarial_drivers(self.space, random, niche, site, way)[0]
        answer = self._retimed(name_of(way.family), driver.lapse.kind if driver.lapse else "glance")
        return niche, Encounter(site, 0.0, self.space.seed(random), (driver,)), answer

    def vary(self, template: EncounterTemplate) -> tuple[Encounter, Answer]:
        """Mutate a template at another site, so that the templates which multiply are those that transfer well."""
        varied = mutated(self.space, self.random, self.placer.place(template, self.random), 0)
        answer = self.answers[template]
        alone = replace(varied, drivers=varied.drivers[:1])
        return alone, self._retimed(*answer[1][:2]) if self.random.random() < RETIMING else answer


def search_seeds(
    space: SearchSpace, random: Random, budget: int, on_episode: Callable[[], None] = lambda: None
) -> list[EncounterTemplate]:
    """Encounters in which the stack fails with a lapse, and not without. `budget` counts episodes of both kinds."""
    state, spent, errors = _SeedSearch(space, random), 0, 0
    while spent < budget - 1:
        template, niche = state.placer.choose(list(state.answers), random) if spent > GUESSING * budget else None, None
        if template:
            alone, answer = state.vary(template)
        else:
            niche, alone, answer = state.guess()
        encounter = state.placer.with_others(alone, random)
        tree = RolloutTree(space, encounter)
        outcome = tree.scripted(dict([answer]))
        if (errors := errors + 1 if outcome.error else 0) == PATIENCE:
            raise InputError(f"--stack '{space.settings.stack}' fails in every episode: {outcome.error}")
        is_answer = outcome.failure is not None and tree.scripted({}).failure is None
        if outcome.failure and is_answer:
            state.answers[EncounterTemplate.of(space, encounter, outcome.failure[0])] = answer
        if niche:
            state.spent[niche] += 1
            state.found[niche] += is_answer
            state.earned[niche] += 1.0 if is_answer else CRASH_CREDIT * (outcome.collided and not outcome.failure)
        for _ in range(2 if outcome.failure else 1):
            spent += 1
            on_episode()
    return list(state.answers)
