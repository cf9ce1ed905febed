"""Builds an episode's hooks for `--peers` (drivers ask each other by radio) and for `--uncertainty`."""

from functools import partial

from hdsim.errors import InputError, suggest
from hdsim_agents_lab.common.options import load_class
from hdsim_agents_lab.in_traffic.radio import RadioHook
from hdsim_agents_lab.in_traffic.tracking import UncertaintyProbe
from hdsim_agents_lab.peers.bandits import IN_CONTEXT, ORACLE, SELECTORS, InContext
from hdsim_agents_lab.peers.selector import Selector, SelectorFactory
from hdsim_agents_lab.v2v.radio.answers import Prompts
from hdsim_drivers.llm.model import LanguageModel
from hdsim_sim.deliberation import DriverSelection
from hdsim_sim.hooks import Hook
from hdsim_sim.settings import EpisodeSettings


def hooks(settings: EpisodeSettings, model: LanguageModel | None, features: object) -> list[Hook]:
    radio, found = None, list[Hook]()
    if settings.peers is not None:
        if settings.deliberate is not None:
            raise InputError(f"--peers '{settings.peers}' does not go with --deliberate: both make drivers' choices.")
        radio = RadioHook(_selector(settings.peers, model))
        found += [DriverSelection("all"), radio]
    if settings.uncertainty is not None:
        found.append(UncertaintyProbe(DriverSelection(settings.uncertainty, "--uncertainty"), radio))
    return found


def _selector(spec: str, model: LanguageModel | None) -> SelectorFactory:
    name = spec.strip().lower().replace("-", "_")
    if name in SELECTORS:
        return SELECTORS[name]
    if name == ORACLE:
        raise InputError(f"--peers '{spec}' has to try each moment again, so it exists only in `hdsim lab explore`.")
    if name == IN_CONTEXT:
        if model is None:
            raise InputError(f"--peers '{spec}' needs a model to choose: add --llm, such as --llm hf.")
        return partial(InContext, model=model, prompts=Prompts())
    if ":" not in spec:
        raise InputError(f"--peers '{spec}' is not known. {suggest(name, [*SELECTORS, IN_CONTEXT])}")
    return load_class("--peers", spec, [Selector])
