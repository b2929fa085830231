"""From logits to what a record keeps of them."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gtbench._messages import GtbenchError
from gtbench.protocol.scores import SCORES, calibration_error
from gtbench.store.record import Merit, Scores


def merit_of(logits: Tensor, labels: np.ndarray, metric: str) -> Merit:
    """The metric and the cross-entropy."""
    logits = logits.float().cpu()
    loss = torch.nn.functional.cross_entropy(logits, torch.from_numpy(labels)).item()
    if not math.isfinite(loss):
        raise GtbenchError("diverged: the logits are so large that the loss is not finite")
    return Merit(SCORES[metric](logits.numpy(), labels), abs(loss))


def constant_loss(labels: np.ndarray) -> float:
    """The lowest cross-entropy of one answer for all nodes, which is the classes' shares."""
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(-(shares * np.log(shares)).sum())


def scores_of(logits: np.ndarray, labels: np.ndarray) -> Scores:
    """Rounded as records keep them."""
    shares = {name: round(score(logits, labels), 6) for name, score in SCORES.items()}
    loss = rounded(merit_of(torch.from_numpy(logits), labels, "accuracy")).loss
    return Scores(**shares, loss=loss, calibration_error=round(calibration_error(logits, labels), 6))


def shares_of(labels: np.ndarray) -> dict[str, Any]:
    """What a record keeps of its test labels, so that a report knows a constant answer's score."""
    counts = np.unique(labels, return_counts=True)[1]
    return {"largest_class": round(float(counts.max() / len(labels)), 6), "test_classes": len(counts)}


def rounded(merit: Merit) -> Merit:
    return Merit(round(merit.score, 6), float(f"{merit.loss:.5g}"))
