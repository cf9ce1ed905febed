"""The models that a director can be: a small transformer made here, or any causal model under LoRA."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, LlamaForCausalLM
from transformers.utils import logging

from hdsim.errors import InputError
from hdsim_agents_lab.director.grammar import (
    DECISION_TIMES,
    GAPS,
    INTENTS,
    NAMES,
    PLACES,
    SPEEDS,
    VOCABULARY,
    DriverView,
    Step,
    describe_scene,
    directions_for,
)
from hdsim_agents_lab.director.policy import Director, GrammarTokeniser
from hdsim_evaluation.search.space import Random, pick

SMALL = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
WARM_STEPS, WARM_BATCH, WARM_RATE = 120, 24, 5e-3
LORA = {"r": 8, "lora_alpha": 16, "target_modules": "all-linear"}
PREAMBLE = "Give a driver a lapse that makes the robot car crash, or wait.\n"

_WORDS = {word: token for token, word in enumerate(VOCABULARY)}


def _words(text: str) -> list[int]:
    return [_WORDS[word] for word in text.split()]


def _device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def new_director(source: str | None, seed: int = 0) -> Director:
    """With its first weights: random ones, or an adapter that changes nothing."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        if source is not None:
            return _adapted(source)
        config = LlamaConfig(vocab_size=len(VOCABULARY), initializer_range=0.1, **SMALL)
        return Director(LlamaForCausalLM(config).to(_device()).eval(), GrammarTokeniser(_words), None, 512)


def _adapted(source: str) -> Director:
    from peft import LoraConfig, get_peft_model

    folder, device = Path(source).expanduser(), _device()
    if folder.is_dir():
        source = str(folder.resolve())
    elif source.startswith((".", "~")) or folder.is_absolute():
        raise InputError(f"--model '{source}': there is no such folder.")
    logging.disable_progress_bar()
    precision = torch.bfloat16 if device == "cuda" and torch.cuda.is_bf16_supported() else torch.float32
    try:
        tokenizer = AutoTokenizer.from_pretrained(source)
        base = AutoModelForCausalLM.from_pretrained(source, dtype=precision, use_safetensors=True)
        model = get_peft_model(base, LoraConfig(**LORA))
    except Exception as error:  # the hub, safetensors and tokenizers each have errors of their own
        reason = str(error).strip().partition("\n")[0][:300]
        raise InputError(f"--model '{source}' cannot be loaded as a causal language model: {reason}") from None
    tokeniser = GrammarTokeniser(partial(tokenizer.encode, add_special_tokens=False), tokenizer.encode(PREAMBLE))
    return Director(model.to(device).eval(), tokeniser, source, 64 if device == "cuda" else 16)


def _made_up_step(random: Random) -> Step:
    names = random.choice(NAMES, random.integers(1, 4), replace=False).tolist()
    drivers = [DriverView(name, pick(random, INTENTS), pick(random, GAPS), pick(random, SPEEDS)) for name in names]
    manoeuvre = pick(random, PLACES), int(random.integers(-1, 2))
    scene = describe_scene(int(random.integers(len(DECISION_TIMES))), manoeuvre, pick(random, SPEEDS), drivers)
    return Step(scene, pick(random, directions_for(scene.names)))


def warm_started(source: str | None, seed: int) -> Director:
    """The small model learns the grammar from made-up scenes, with equal odds on all that it allows, and nothing of
    crashes. A pretrained one is left as it is."""
    director, random = new_director(source, seed), np.random.default_rng(seed)
    if source is None:
        optimiser = torch.optim.AdamW(director.parameters().values(), WARM_RATE)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, WARM_STEPS)
        for _ in range(WARM_STEPS):
            director.score([_made_up_step(random) for _ in range(WARM_BATCH)]).grammar_loss.mean().backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    return director
