"""A trained model as an .npz file, without pickle. It holds the weights and all that is needed to build it again."""

import json
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from gtbench._files import members_of, replacing
from gtbench._messages import GtbenchError
from gtbench.records.cell import Conditions
from gtbench.records.record import Settings

_FORMAT, _HEADER = 1, "gtbench_model"


class Header(msgspec.Struct, frozen=True):
    conditions: Conditions
    dataset: str
    run: int
    config: Settings
    behaviour: str  # of a user's model; its revision may be an older kind of hash
    stage: str
    output: str
    format: int = _FORMAT


@dataclass(frozen=True)
class Weights:
    header: Header
    state: dict[str, Any]  # the model's `state_dict()`, on the CPU

    def save(self, path: Path) -> None:
        arrays: dict[str, np.ndarray] = {}

        def put_aside(value: Any) -> dict[str, str]:
            if not isinstance(value, Tensor | np.ndarray | np.generic):
                raise TypeError(f"it holds a {type(value).__name__}")
            arrays[name := str(len(arrays))] = np.asarray(value.numpy() if isinstance(value, Tensor) else value)
            return {"$tensor" if isinstance(value, Tensor) else "$array": name}

        try:
            text = json.dumps([msgspec.to_builtins(self.header), self.state], default=put_aside)
            with replacing(path) as partial, partial.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays, **{_HEADER: np.frombuffer(text.encode(), np.uint8)})
        except (TypeError, ValueError) as error:
            raise GtbenchError(f"the model's state cannot be saved without pickle: {error}") from None

    @classmethod
    def load(cls, path: Path) -> "Weights":
        if not holds_weights(path):
            raise GtbenchError(f"{path} {'is not a model from predict --save' if path.exists() else 'does not exist'}")
        try:
            with np.load(path, allow_pickle=False) as arrays:

                def fetch(entry: dict[str, Any]) -> Any:
                    if entry.keys() == {"$tensor"}:
                        return torch.from_numpy(arrays[entry["$tensor"]])
                    return arrays[entry["$array"]] if entry.keys() == {"$array"} else entry

                header, state = json.loads(arrays[_HEADER].tobytes(), object_hook=fetch)
            if header["format"] > _FORMAT:
                raise GtbenchError(f"{path} was saved by a later gtbench. Upgrade gtbench")
            return cls(msgspec.convert(header, Header), state)
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
            raise GtbenchError(f"{path} is damaged") from None


def holds_weights(path: Path) -> bool:
    return f"{_HEADER}.npy" in members_of(path)
