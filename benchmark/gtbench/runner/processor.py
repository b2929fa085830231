"""How fast this processor is, so that times from different machines share one axis."""

import time
from functools import cache

import torch
from torch.nn import functional

# What one round takes on the reference core, a 2.25 GHz AMD EPYC of the second generation, with torch 2.13.
_REFERENCE_SECONDS = 0.0069
_ROUNDS = 15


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
