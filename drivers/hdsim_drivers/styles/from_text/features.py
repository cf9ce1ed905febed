"""Feature extraction: the hidden states of a frozen Flan-T5 that is asked about the driver. It generates nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoTokenizer, T5ForConditionalGeneration
from transformers.utils import logging

from hdsim.jit import Floats
from hdsim_drivers.styles.from_text.opposites import Question

MODEL = "google/flan-t5-large"
QUESTION = "Is this driver aggressive, cautious, drunk, tired, distracted or normal?"
MOST_TOKENS = 400  # of a description


class Encoder:
    def __init__(self, name: str = MODEL) -> None:
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model: Any = T5ForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
        self._model.to(device).eval()

    def _read(self, texts: Sequence[str], question: list[int]) -> tuple[Any, list[list[int]]]:
        """The model's output up to the first token of its answer, and the tokens that it read."""
        tokens = self._tokenizer(list(texts), add_special_tokens=False, truncation=True, max_length=MOST_TOKENS)
        rows = [(own or [self._tokenizer.unk_token_id]) + question for own in tokens["input_ids"]]
        batch = self._tokenizer.pad({"input_ids": rows}, return_tensors="pt").to(self._model.device)
        start = torch.full((len(rows), 1), self._model.config.decoder_start_token_id, device=self._model.device)
        with torch.inference_mode():
            return self._model(**batch, decoder_input_ids=start, use_cache=False, output_hidden_states=True), rows

    def odds(self, text: str, question: Question) -> float:
        """Log odds of the first answer against the second."""
        output, _ = self._read([text], self._tokenizer(question.words)["input_ids"])
        first, second = (output.logits[0, 0, self._tokenizer(word)["input_ids"][0]] for word in question.answers)
        return float(first - second)

    def __call__(self, texts: Sequence[str]) -> Floats:
        """For each text: the mean state of its tokens, that of the question's, and the state from which to answer."""
        question = self._tokenizer(QUESTION)["input_ids"]
        output, rows = self._read(texts, question)
        read = output.encoder_last_hidden_state.cpu().numpy()
        answers = output.decoder_hidden_states[-1][:, 0].cpu().numpy()
        return np.array(
            [
                np.concatenate(
                    [*(part.mean(axis=0) for part in np.split(states[: len(row)], [-len(question)])), answer]
                )
                for row, states, answer in zip(rows, read, answers, strict=True)
            ]
        )
