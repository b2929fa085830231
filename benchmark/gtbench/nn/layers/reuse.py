"""Work that would be repeated every epoch, done once."""

from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor


class Recent[Value]:
    """The training nodes and the validation nodes come back in turn, so the last two values are kept."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Value] = {}

    def __call__(self, key: Hashable, build: Callable[[], Value]) -> Value:
        if key not in self._values:
            self._values = {**dict(list(self._values.items())[-1:]), key: build()}
        return self._values[key]


class SharedStep:
    """Validation and the next training step see the same weights, so a function of them alone is computed once."""

    def __init__(self) -> None:
        self._kept: tuple[Tensor, Sequence[Tensor]] | None = None

    def __call__(self, weight: Tensor, compute: Callable[[], Sequence[Tensor]]) -> Sequence[Tensor]:
        """`compute()`, which must depend on `weight` alone. The caller must not change the result in place."""
        kept, self._kept = self._kept, None
        if kept and (kept[0].dtype, kept[0].device) == (weight.dtype, weight.device) and torch.equal(kept[0], weight):
            snapshot, values = kept
        else:
            with torch.enable_grad():
                snapshot, values = None, compute()
        if not torch.is_grad_enabled():  # a backward pass frees the graph, so a training step's value is not kept
            self._kept = (weight.detach().clone() if snapshot is None else snapshot, values)
        return values

    def __getstate__(self) -> dict[str, None]:
        return {"_kept": None}  # a copy of the model has other weights, and tensors inside a graph cannot be copied
