"""The ways in which `--perturb` can damage a graph."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from gtbench._messages import GtbenchError
from gtbench._names import resolve

# What a level is, and its limit.
PERTURBATIONS = {
    "drop_edges": ("Share of the edges dropped", 1),
    "add_edges": ("Random edges added, as a share of the graph's", 10),
    "feature_noise": ("Share of each feature's values shuffled", 1),
    "label_noise": ("Share of the training labels flipped", 1),
}


def checked_levels(typed: Mapping[str, Sequence[object]]) -> dict[str, list[float]]:
    """By kind, in order, and always from zero."""
    found: dict[str, list[float]] = {}
    for name, values in typed.items():
        kind = resolve(name, PERTURBATIONS, "perturbation")
        if not any(levels := [_level(kind, value) for value in values]):
            raise GtbenchError(f"{kind} needs a level above zero, as in {kind}=0.1,0.3")
        found[kind] = sorted({0.0, *found.get(kind, ()), *levels})
    return found


def _level(kind: str, value: object) -> float:
    limit = PERTURBATIONS[kind][1]
    with suppress(ValueError):
        if 0 <= (level := float(str(value))) <= limit:
            return float(f"{level:g}")
    raise GtbenchError(f"a level of {kind} is a number from 0 to {limit}, not {value!r}")
