"""A trained model as an .npz file, without pickle. It holds the weights and all that is needed to build it again."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from gtbench._files import members_of, replacing
from gtbench._messages import GtbenchError
from gtbench.data.archives import DamagedError, read_arrays
from gtbench.store.record import Conditions, Settings

_FORMAT, _HEADER, _PREDICTED = 1, "gtbench_model", "predicted"
_CONTAINERS: dict[str, Any] = {"dict": dict, "list": list, "tuple": tuple, "set": set}
_LAYOUTS = {str(layout): layout for layout in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc)}


class Header(msgspec.Struct, frozen=True):
    conditions: Conditions
    dataset: str
    run: int
    config: Settings
    behaviour: str  # of a user's model; its revision may be an older kind of hash
    stage: str
    output: str
    format: int = _FORMAT
    reads: dict[str, str] = msgspec.field(default_factory=dict)  # its data files


@dataclass(frozen=True)
class Weights:
    header: Header
    state: dict[str, Any]  # the model's `state_dict()`, on the CPU
    predicted: np.ndarray  # each node's class, which shows on loading whether the state was the whole model

    def save(self, path: Path) -> None:
        arrays = {_PREDICTED: self.predicted}
        try:
            text = json.dumps([msgspec.to_builtins(self.header), _packed(self.state, arrays)])
            with replacing(path) as partial, partial.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays, **{_HEADER: np.frombuffer(text.encode(), np.uint8)})
        except (TypeError, ValueError) as error:
            raise GtbenchError(f"the model's state cannot be saved without pickle: {error}") from None

    @classmethod
    def load(cls, path: Path) -> Weights:
        if not holds_weights(path):
            raise GtbenchError(f"{path} {'is not a model from predict --save' if path.exists() else 'does not exist'}")
        try:
            arrays = read_arrays(path)
            header, state = json.loads(arrays[_HEADER].tobytes())
            if header["format"] > _FORMAT:
                raise GtbenchError(f"{path} was saved by a later gtbench. Upgrade gtbench")
            return cls(msgspec.convert(header, Header), _unpacked(state, arrays), arrays[_PREDICTED])
        except ValueError, KeyError, TypeError, DamagedError:
            raise GtbenchError(f"{path} is damaged") from None


def _packed(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON's own scalars stay as they are. All else becomes a list that starts with its kind."""
    if isinstance(value, np.ndarray | np.generic):
        arrays[name := str(len(arrays))] = np.asarray(value)
        return ["array", name]
    if isinstance(value, Tensor) and value.layout != torch.strided:
        entries = value.to_sparse_coo().coalesce()
        pieces = str(value.layout), entries.indices(), entries.values(), tuple(value.shape)
        return ["sparse", *(_packed(piece, arrays) for piece in pieces)]
    if isinstance(value, Tensor):
        narrow = value.dtype == torch.bfloat16  # NumPy has no such type
        return [
            "bfloat16" if narrow else "tensor",
            _packed((value.float() if narrow else value).numpy(force=True), arrays),
        ]
    for name, kind in _CONTAINERS.items():
        if isinstance(value, kind):
            return [name, *(_packed(item, arrays) for item in (value.items() if isinstance(value, dict) else value))]
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"it holds a {type(value).__name__}")


def _unpacked(value: Any, arrays: Any) -> Any:
    if not isinstance(value, list):
        return value
    match value[0], [_unpacked(item, arrays) for item in value[1:]]:
        case "array", [name]:
            return arrays[name]
        case "tensor", [array]:
            return torch.from_numpy(array)
        case "bfloat16", [array]:
            return torch.from_numpy(array).bfloat16()
        case "sparse", [layout, *pieces]:
            entries = torch.sparse_coo_tensor(*pieces, check_invariants=True).coalesce()
            return entries.to_sparse(layout=_LAYOUTS[layout])
        case kind, items:
            return _CONTAINERS[kind](items)


def holds_weights(path: Path) -> bool:
    return f"{_HEADER}.npy" in members_of(path)
