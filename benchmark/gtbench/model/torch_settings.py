"""Torch's global settings, which one model's code must not change for another."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

# How to read and set each, and what it is in a new process.
_SETTINGS: tuple[tuple[Callable[[], Any], Callable[[Any], Any], Any], ...] = (
    (torch.get_default_dtype, torch.set_default_dtype, torch.float32),
    (torch.get_default_device, torch.set_default_device, torch.device("cpu")),
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest"),
    (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms, False),
    (torch.is_grad_enabled, torch.set_grad_enabled, True),
    (torch.is_autocast_enabled, torch.set_autocast_enabled, False),
    (torch.get_num_threads, torch.set_num_threads, 1),
    (lambda: torch.backends.mkldnn.enabled, lambda value: setattr(torch.backends.mkldnn, "enabled", value), True),
)


@contextmanager
def torch_settings_kept(reset: bool = False) -> Iterator[None]:
    """They are put back afterwards. With `reset`, the block starts from those of a new worker."""
    before = [read() for read, _, _ in _SETTINGS]
    if reset:
        _apply([usual for _, _, usual in _SETTINGS])
    try:
        yield
    finally:
        _apply(before)


def _apply(values: Sequence[object]) -> None:
    for (read, write, _), value in zip(_SETTINGS, values, strict=True):
        if read() != value:
            write(value)
