"""From a model's logits to answers that a user can act on. All is fitted on the validation nodes."""

import numpy as np
from scipy import optimize
from scipy.special import log_softmax, softmax

from gtbench.protocol.protocol import RANKING_METRICS

_RIDGE = 1e-3


def answers_of(logits: np.ndarray, nodes: np.ndarray, labels: np.ndarray, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """Each node's class, and its probability for each class. `nodes` and `labels` are for validation.

    A model that was chosen for its classes keeps them, and gets a temperature. One that was chosen for its ranking may
    answer one class everywhere, so it also gets an offset for each class, and of two classes, a threshold.
    """
    is_ranking = metric in RANKING_METRICS
    probabilities = _calibrated(logits.astype(float), nodes, labels, with_offsets=is_ranking)
    if not is_ranking:
        return logits.argmax(axis=1), probabilities
    if logits.shape[1] > 2 or len(np.unique(labels)) < 2:
        return probabilities.argmax(axis=1), probabilities
    rare = int(labels.mean() <= 0.5)
    is_rare = probabilities[:, rare] >= _best_threshold(probabilities[nodes, rare], labels == rare)
    return np.where(is_rare, rare, 1 - rare), probabilities


def _calibrated(logits: np.ndarray, nodes: np.ndarray, labels: np.ndarray, with_offsets: bool) -> np.ndarray:
    classes = logits.shape[1]
    logits = logits - logits.mean(axis=1, keepdims=True)
    logits = logits - (logits[nodes].mean(axis=0) if with_offsets else 0)
    logits = logits / (logits[nodes].std() or 1)
    # As in Platt's method, one imagined mistake keeps a perfect validation set from giving certainty.
    targets = (np.eye(classes)[labels] * len(labels) + 1 / classes) / (len(labels) + 1)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(parameters[0] * logits[nodes] + parameters[1:], axis=1)
        errors, offsets = np.exp(logs) - targets, parameters[1:]
        gradient = [(errors * logits[nodes]).sum(), *(errors.sum(axis=0) + 2 * _RIDGE * offsets)]
        return -(targets * logs).sum() + _RIDGE * offsets @ offsets, np.array(gradient)

    bounds = [(1e-3, None), *[(None, None) if with_offsets else (0, 0)] * classes]  # the order must survive
    scale, *offsets = optimize.minimize(loss, np.eye(classes + 1)[0], jac=True, bounds=bounds, method="L-BFGS-B").x
    return softmax(scale * logits + offsets, axis=1)


def _best_threshold(scores: np.ndarray, is_rare: np.ndarray) -> float:
    """By the rare class's F1."""
    from sklearn.metrics import precision_recall_curve

    precision, recall, thresholds = precision_recall_curve(is_rare, scores)
    return float(thresholds[(precision * recall / (precision + recall).clip(min=1e-12))[:-1].argmax()])
