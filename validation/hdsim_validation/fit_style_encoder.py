"""Trains the classifier that turns a driver's description into style labels: run this module with `python -m`."""

import hashlib
from collections.abc import Sequence

import numpy as np
from rich.progress import track
from scipy.optimize import minimize
from scipy.special import expit

from hdsim.io.files import replacing
from hdsim.jit import Floats
from hdsim_drivers.styles.from_text.catalogue_author import compose
from hdsim_drivers.styles.from_text.encoder import ANY_PARTICULAR, HEAD_FILE, OUTPUTS, PARTICULAR, read_labels
from hdsim_drivers.styles.from_text.examples import Labelled, bank
from hdsim_drivers.styles.from_text.misperceptions import TRAITS
from hdsim_drivers.styles.from_text.opposites import TOPIC_OF, Ask

PENALTY = 0.03  # on squared weights, for features of unit length
COMMON_WEIGHT, RARE_WEIGHT = 2.0, 20.0  # the weight of an example that has a label, where one that lacks it has 1
RIDGE_PENALTY, RIDGE_GAIN, RIDGE_BAR = 0.3, 40.0, 6.0  # these put ridge scores on the scale of log odds
FOLDS = 5
BATCH = 32


def bank_digest() -> str:
    return hashlib.sha256(repr((OUTPUTS, bank())).encode()).hexdigest()


def fit_weights(features: Floats, examples: Sequence[Labelled]) -> Floats:
    """Logistic regression, but ridge regression for the particular labels, as it does better on few examples.

    Both are solved in the span of the examples, which is smaller than the space of features.
    """
    topics = [{TOPIC_OF.get(label, label) for label in labels} for _, labels in examples]
    held = [labels | {ANY_PARTICULAR for label in labels if label in PARTICULAR} for labels in topics]
    truth = np.array([[label in labels for label in OUTPUTS] for labels in held], float)
    stress = np.where(truth, [COMMON_WEIGHT if it in (*TRAITS, ANY_PARTICULAR) else RARE_WEIGHT for it in OUTPUTS], 1.0)
    mean, scale = features.mean(axis=0), features.std(axis=0) * np.sqrt(features.shape[1])
    scaled = (features - mean) / scale
    variances, mixes = np.linalg.eigh(scaled @ scaled.T)
    kept = variances > 1e-6
    basis = scaled.T @ (mixes[:, kept] / np.sqrt(variances[kept]))
    inputs = np.column_stack([scaled @ basis, np.ones(len(examples))])
    penalty = np.append(np.full(kept.sum(), PENALTY), 0.0)[:, None]

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(-1, len(OUTPUTS))
        odds = inputs @ weights
        value = (stress * (np.logaddexp(0.0, odds) - truth * odds)).sum() + 0.5 * (penalty * weights**2).sum()
        return value, (inputs.T @ (stress * (expit(odds) - truth)) + penalty * weights).ravel()

    start = np.zeros(len(penalty) * len(OUTPUTS))
    solved = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 120}).x.reshape(-1, len(OUTPUTS))
    rare = np.isin(OUTPUTS, PARTICULAR)
    targets = RIDGE_GAIN * truth[:, rare] / truth[:, rare].sum(axis=0).clip(1.0) ** 0.25
    solved[:-1, rare] = inputs[:, :-1].T @ targets / (variances[kept, None] + RIDGE_PENALTY)
    solved[-1, rare] = targets.mean(axis=0) - RIDGE_BAR
    weights = basis @ solved[:-1] / scale[:, None]
    return np.vstack([weights, solved[-1] - mean @ weights])


def cross_validate(features: Floats, examples: Sequence[Labelled], ask: Ask) -> list[dict[str, str]]:
    """Each example's labels, by a classifier fitted without it. The keywords, though, were written from them all."""
    folds = np.random.default_rng(0).permutation(len(examples)) % FOLDS
    heads = [
        fit_weights(features[folds != fold], [it for it, own in zip(examples, folds, strict=True) if own != fold])
        for fold in range(FOLDS)
    ]
    return [read_labels(it.text, features[row], heads[folds[row]], ask) for row, it in enumerate(examples)]


def save_head(features: Floats) -> None:
    with replacing(HEAD_FILE) as scratch:
        np.savez_compressed(scratch, weights=fit_weights(features, bank()).astype(np.float32), bank=bank_digest())


def main() -> None:
    from hdsim_drivers.styles.from_text.features import Encoder

    encoder, texts = Encoder(), [text for text, _ in bank()]
    features = np.vstack([encoder(texts[at : at + BATCH]) for at in track(range(0, len(texts), BATCH), "Encoding")])
    save_head(features)
    right = [
        compose(text, reading, "").traits == compose(text, dict.fromkeys(labels, ""), "").traits
        for (text, labels), reading in zip(bank(), cross_validate(features, bank(), encoder.odds), strict=True)
    ]
    print(f"All three layers are right for {np.mean(right):.1%} of {len(right)}, in {FOLDS}-fold cross-validation.")


if __name__ == "__main__":
    main()
