"""The scores. The harness computes them; no model does."""

import numpy as np
import torch
from torch import Tensor


def accuracy(logits: np.ndarray, labels: np.ndarray) -> float:
    return float((logits.argmax(axis=1) == labels).mean())


def macro_f1(logits: np.ndarray, labels: np.ndarray) -> float:
    """Over the classes that occur among the labels or the predictions."""
    predicted, classes = logits.argmax(axis=1), logits.shape[1]
    hits = np.bincount(labels[predicted == labels], minlength=classes)
    totals = np.bincount(labels, minlength=classes) + np.bincount(predicted, minlength=classes)
    return float((2 * hits[totals > 0] / totals[totals > 0]).mean())


def roc_auc(logits: np.ndarray, labels: np.ndarray) -> float:
    """Each class against the rest, averaged over the classes that occur. It is 0.5 if only one does."""
    scores = torch.from_numpy(logits).double().log_softmax(dim=1).numpy()
    areas = []
    for label in np.unique(labels):
        positives, negatives = scores[labels == label, label], np.sort(scores[labels != label, label])
        if len(negatives):
            beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
            areas.append(beaten.mean() / (2 * len(negatives)))
    return float(np.mean(areas)) if areas else 0.5


SCORES = {"accuracy": accuracy, "macro_f1": macro_f1, "roc_auc": roc_auc}


def score(logits: Tensor, labels: np.ndarray, metrics: tuple[str, ...] = tuple(SCORES)) -> dict[str, float]:
    """The metrics and the cross-entropy."""
    logits = logits.float().cpu()
    loss = torch.nn.functional.cross_entropy(logits, torch.from_numpy(labels)).item()
    return {**{metric: SCORES[metric](logits.numpy(), labels) for metric in metrics}, "loss": loss}
