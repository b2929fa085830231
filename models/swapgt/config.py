"""SwapGT's settings, the six switches between the equations and the released code, and the authors' values."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gtbench import TokenConfig, rate, setting


@dataclass(frozen=True)
class SwapGTConfig(TokenConfig):
    """The defaults are the equations, with the authors' settings for sparse Citeseer."""

    batch_size: int = setting(2048, minimum=1)
    attention_dropout: float = rate(0.1, between=(0.0, 0.6))
    feed_forward: int = setting(64, minimum=1)
    hops: int = setting(3, between=(2, 4), minimum=0)
    k: int = setting(10, between=(4, 10), minimum=1)  # tokens a sequence
    s: int = setting(3, between=(2, 6), minimum=0)  # swapped sequences a view
    t: int = setting(2, minimum=0)  # rounds of swapping
    p: float = rate(0.5, between=None)
    p_top: float | None = setting(None, minimum=0, maximum=1)  # in place of p for the top third of the tokens
    alignment: float = setting(1.0, between=(0.3, 20.0), log=True, minimum=0)  # λ
    alpha: float = rate(0.9, between=(0.1, 0.9))  # the attribute view's share
    sampling: Literal["swap", "random"] = "swap"  # "random" draws each further sequence from the top 2k

    similarity: Literal["cosine", "dot"] = "cosine"
    topology_restart: float = rate(0.0, between=None)
    attention_scope: Literal["sequence", "node"] = "sequence"
    swapping: Literal["independent", "overwrite"] = "independent"
    swapped_topology: Literal["propagated", "raw"] = "propagated"
    extra_skip: bool = False


# Each switch's label in the `released` study, and its value in the authors' code.
SWITCHES: dict[str, dict[str, Any]] = {
    "dot product": {"similarity": "dot"},
    "restart in topology": {"topology_restart": 0.1},
    "joint attention": {"attention_scope": "node"},
    "overwriting swaps": {"swapping": "overwrite"},
    "raw swapped tokens": {"swapped_topology": "raw"},
    "extra skip": {"extra_skip": True},
}
RELEASED = {field: value for switch in SWITCHES.values() for field, value in switch.items()}

_FIELDS = {"peak_lr": "lr", "lambda": "alignment"}
with Path(__file__).with_name("settings.csv").open(encoding="utf-8") as _file:
    AUTHORS_SETTINGS: dict[tuple[str, str], dict[str, Any]] = {
        (row.pop("dataset"), row.pop("split")): {_FIELDS.get(name, name): value for name, value in row.items()}
        for row in csv.DictReader(_file)
    }
