"""The options of `hdsim lab train`: episode counts, training algorithms, and the hyperparameters of `--recipe`."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field, ValidationError

from hdsim.errors import InputError, suggest
from hdsim_agents_lab.common.options import Texts
from hdsim_sim.settings import Settings

SEAL = "+seal"
# For the small model. Each is the best of 0.0003, 0.001 and 0.003, by the final reward on `town`.
LEARNING_RATES = {"grpo": 3e-3, "rloo": 3e-3, "prime": 1e-3, "lad": 3e-3}
LORA_LEARNING_RATE = 3e-4
COMPARISON = (*LEARNING_RATES, f"grpo{SEAL}")  # what `--method all` trains

# Episodes of each stage, in full and with --quick.
SIZES = {"scouting": (4000, 3000), "episodes": (2560, 1280), "test_episodes": (300, 300)}


class Hyperparameters(Settings):
    prompts: int = Field(default=16, ge=1, le=4096)  # encounters in an iteration
    group: int = Field(default=4, ge=2, le=256)  # episodes of each encounter
    passes: int = Field(default=2, ge=1, le=100)  # updates on an iteration's episodes
    learning_rate: float | None = Field(default=None, gt=0.0, le=1.0)
    clip: float = Field(default=0.2, gt=0.0, le=1.0)
    beta: float = Field(default=0.5, gt=0.0, le=100.0)  # the scale of PRIME's implicit reward
    prime_form: Literal["paper", "code"] = "paper"
    divergence: Literal["js", "hellinger", "tv", "kl", "reverse_kl", "jeffreys"] = "js"
    eta: float = Field(default=1.0, ge=0.01, le=100.0)  # LAD's temperature
    seal_weight: float = Field(default=0.02, ge=0.0, le=100.0)

    def rate_for(self, method: str, is_pretrained: bool) -> float:
        return self.learning_rate or (
            LORA_LEARNING_RATE if is_pretrained else LEARNING_RATES[method.removesuffix(SEAL)]
        )


def parse_recipe(pairs: Iterable[str]) -> Hyperparameters:
    values, given = {}, {}
    for pair in pairs:
        key, equals, value = (part.strip().lower() for part in pair.partition("="))
        if not equals or (key := key.replace("-", "_")) not in Hyperparameters.model_fields:
            raise InputError(f"--recipe '{pair}': should be KEY=VALUE. {suggest(key, Hyperparameters.model_fields)}")
        values[key], given[key] = value.replace("reverse-", "reverse_"), pair
    try:
        return Hyperparameters.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"--recipe '{given[str(first['loc'][0])]}': {first['msg'].removeprefix('Input ')}.") from None


def parse_methods(given: Iterable[str], seal: bool) -> list[str]:
    methods: list[str] = []
    for word in (part.strip() for text in given for part in text.split(",")):
        if word.lower() != "all" and word.lower().removesuffix(SEAL) not in LEARNING_RATES:
            raise InputError(f"--method '{word}' is not known. {suggest(word, [*COMPARISON, 'all'])}")
        methods += COMPARISON if word.lower() == "all" else [word.lower()]
    return list(dict.fromkeys(method.removesuffix(SEAL) + SEAL if seal else method for method in methods))


class TrainOptions(Settings):
    method: Texts = Field(default=["grpo"], min_length=1)
    seal: bool = False
    quick: bool = False
    seed: int = Field(default=0, ge=0, lt=2**61)
    seeds: int = Field(default=1, ge=1, le=1000)
    model: str | None = Field(default=None, min_length=1)
    recipe: Texts = Field(default=[])
    routes: int | str = 16
    scouting: int | None = Field(default=None, ge=2, le=1_000_000)
    episodes: int | None = Field(default=None, ge=1, le=10_000_000)
    test_map: str | None = Field(default=None, min_length=1)
    test_episodes: int | None = Field(default=None, ge=1, le=100_000)
    charge_training: bool = False

    def size(self, stage: str) -> int:
        return getattr(self, stage) or SIZES[stage][self.quick]
