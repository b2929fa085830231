"""Limits on the size of a user's graph, checked before the costly part of reading it."""

from gtbench._messages import GtbenchError

MAX_BYTES = 2**30
MAX_NODES = 5_000_000
MAX_FEATURES = 200_000
MAX_CLASSES = 1_000
FEW_CLASSES = 20  # this many are never taken for measurements


def require_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise GtbenchError(f"it holds more than the limit of {MAX_BYTES / 2**30:g} GB, uncompressed")


def require_shape(nodes: int = 0, features: int = 0) -> None:
    if nodes > MAX_NODES:
        raise GtbenchError(f"it has {nodes:,} nodes, above the limit of {MAX_NODES:,}")
    if features > MAX_FEATURES:
        raise GtbenchError(f"it has {features:,} features, above the limit of {MAX_FEATURES:,}")


def too_many_classes(classes: int, labelled: int) -> str:
    """The end of a sentence about labels that look like names or measurements; empty for real classes."""
    if classes <= min(MAX_CLASSES, max(FEW_CLASSES, labelled // 2)):
        return ""
    limit = f"{MAX_CLASSES:,}" if classes > MAX_CLASSES else "one for every two labelled nodes"
    return f"has {classes:,} different values, like names or measurements. The limit on classes is {limit}"
