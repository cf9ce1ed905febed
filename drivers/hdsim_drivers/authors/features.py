"""What a frozen Flan-T5 makes of a description when asked about the driver. It generates nothing."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoTokenizer, T5Model
from transformers.utils import logging

from hdsim.jit import Floats

MODEL = "google/flan-t5-large"
QUESTION = "Is this driver aggressive, cautious, drunk, tired, distracted or normal?"
MOST_TOKENS = 400  # of a description


class Encoder:
    def __init__(self, name: str = MODEL) -> None:
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        self._question = self._tokenizer(QUESTION)["input_ids"]
        device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = T5Model.from_pretrained(name, dtype=torch.float32).to(device).eval()

    def __call__(self, texts: Sequence[str]) -> Floats:
        """For each text: the mean state of its tokens, that of the question's, and the state from which to answer."""
        tokens = self._tokenizer(list(texts), add_special_tokens=False, truncation=True, max_length=MOST_TOKENS)
        rows = [(own or [self._tokenizer.unk_token_id]) + self._question for own in tokens["input_ids"]]
        batch = self._tokenizer.pad({"input_ids": rows}, return_tensors="pt").to(self._model.device)
        start = torch.full((len(rows), 1), self._model.config.decoder_start_token_id, device=self._model.device)
        with torch.inference_mode():
            output = self._model(**batch, decoder_input_ids=start, use_cache=False)
        read, answers = output.encoder_last_hidden_state.cpu().numpy(), output.last_hidden_state[:, 0].cpu().numpy()
        return np.array(
            [
                np.concatenate(
                    [*(part.mean(axis=0) for part in np.split(states[: len(row)], [-len(self._question)])), answer]
                )
                for row, states, answer in zip(rows, read, answers, strict=True)
            ]
        )
