"""The process that fits run in: its threads and arithmetic, its versions, and how fast its processor is."""

import multiprocessing
import platform
import random
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.nn import functional

from gtbench._machine import describe_machine, keep_freed_memory
from gtbench.model.torch_settings import torch_settings_kept
from gtbench.nn import kernels
from gtbench.store.record import Environment

# What one round takes on the reference core, a 2.25 GHz AMD EPYC of the second generation, with torch 2.13.
_REFERENCE_SECONDS = 0.0069
_ROUNDS = 15


def prepare_process() -> None:
    """One thread, so that numbers do not depend on the number of workers."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # decayed weights of unused features would otherwise slow every product
    if sys.platform == "linux":  # a fresh process, as for a model's DataLoader, could not import that model's file
        multiprocessing.set_start_method("fork", force=True)
    _warm_up()


@cache
def _warm_up() -> None:
    threadpool_limits(1)
    keep_freed_memory()
    # The first optimiser and the first compiled loop take seconds, which are no cost of any model.
    torch.optim.SGD([torch.zeros(1)])
    kernels.compiled()


@contextmanager
def as_a_worker() -> Iterator[None]:
    """For fits in the user's own process, whose threads, arithmetic and generators are put back afterwards."""
    states, start_method = (random.getstate(), np.random.get_state()), multiprocessing.get_start_method(allow_none=True)
    try:
        with (
            torch.inference_mode(False),
            torch_settings_kept(reset=True),
            threadpool_limits(1),
            torch.random.fork_rng([]),
        ):
            prepare_process()
            yield
    finally:
        torch.set_flush_denormal(False)
        multiprocessing.set_start_method(start_method, force=True)
        random.setstate(states[0])
        np.random.set_state(states[1])


@cache
def environment_of(device: str) -> Environment:
    versions = {name: version(name) for name in ("gtbench", "torch", "numpy", "optuna")}
    name = device if device == "cpu" else torch.cuda.get_device_name(device)
    return Environment(describe_machine(), name, {"python": platform.python_version(), **versions})


@cache
def processor_speed() -> float:
    """Against the reference core: a fit's seconds times this are its seconds there.

    A round mixes dense, sparse and elementwise work as an epoch does. It calls torch alone and must never change,
    or old records would lie on another axis.
    """
    generator = torch.Generator().manual_seed(0)
    table, weight = torch.rand(4000, 128, generator=generator), torch.rand(128, 128, generator=generator)
    rows = torch.randint(4000, (4000, 24), generator=generator)
    times = []
    for _ in range(_ROUNDS):
        started = time.thread_time()
        z = functional.embedding_bag(rows, table @ weight, mode="mean")
        functional.layer_norm((z * table + 1).relu(), (128,)).T @ table
        times.append(time.thread_time() - started)
    # The fastest round is the one that other work disturbed least. A coarse clock may not see a round at all.
    return round(_REFERENCE_SECONDS / (min(times) or sum(times) / _ROUNDS), 2)
