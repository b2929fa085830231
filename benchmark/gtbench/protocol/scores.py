"""The metrics, as functions of logits and labels. The harness computes them; no model does."""

import numpy as np
from scipy.special import log_softmax, softmax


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
    scores = log_softmax(logits.astype(float), axis=1)
    areas = []
    for label in np.unique(labels):
        positives, negatives = scores[labels == label, label], np.sort(scores[labels != label, label])
        if len(negatives):
            beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
            areas.append(beaten.mean() / (2 * len(negatives)))
    return float(np.mean(areas)) if areas else 0.5


def average_precision(logits: np.ndarray, labels: np.ndarray) -> float:
    """Of the rarer of two classes. With more, of each against the rest, averaged over the classes that occur."""
    scores, (classes, counts) = log_softmax(logits.astype(float), axis=1), np.unique(labels, return_counts=True)
    precisions = []
    for label in classes[[0 if counts[0] < counts[-1] else -1]] if logits.shape[1] == 2 else classes:
        everyone, positives = np.sort(-scores[:, label]), np.sort(-scores[labels == label, label])
        hits, called = (np.searchsorted(nodes, positives, "right") for nodes in (positives, everyone))
        precisions.append((hits / called).mean())
    return float(np.mean(precisions))


def calibration_error(logits: np.ndarray, labels: np.ndarray) -> float:
    """The gap between confidence and accuracy, over 15 equal bins weighted by size (Guo et al., 2017)."""
    confidence = softmax(logits.astype(float), axis=1).max(axis=1)
    bins = np.ceil(confidence * 15).astype(int)
    return float(np.abs(np.bincount(bins, confidence - (logits.argmax(axis=1) == labels))).sum() / len(labels))


SCORES = {"accuracy": accuracy, "macro_f1": macro_f1, "roc_auc": roc_auc, "average_precision": average_precision}
