"""Float32 loops for one CPU thread, which Numba compiles on first use and then keeps on disk.

They check no bounds: their callers in `nn` do. Any other device or precision takes torch's own operations.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module

import torch
from torch import Tensor

_MODULES = ("dense", "products", "bundles", "entries", "groups", "edges", "softmax")


def transformed() -> bool:
    """Under `torch.func`, where a tensor has no memory of its own to hand to a loop."""
    return torch._C._are_functorch_transforms_active()


def handle(*tensors: Tensor) -> bool:
    if transformed() or torch.is_autocast_enabled("cpu"):
        return False
    return all(one.is_cpu and one.dtype == torch.float32 and one.layout == torch.strided for one in tensors)


@cache
def compiled() -> dict[str, Callable[..., None]]:
    """Every loop's machine code, loaded here, so that a fork of this process has nothing left to load.

    Imported late, so that a command which trains nothing never loads the compiler.
    """
    modules = [import_module(f"{__name__}.{name}") for name in _MODULES]
    return {name: getattr(module, name) for module in modules for name in module.__all__}


def run(name: str, *arguments: object) -> None:
    """Calls a loop. Its inputs are packed first; its outputs must already be."""
    compiled()[name](*[one.detach().contiguous().numpy() if isinstance(one, Tensor) else one for one in arguments])
