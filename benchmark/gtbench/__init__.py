"""A fair benchmark of graph Transformers and GNNs on node classification.

The public API is the names in `gtbench.__all__` and `gtbench.nn.__all__`. Every other module and name is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gtbench._machine import without_collection

if TYPE_CHECKING:
    from gtbench._api import compare, fit, run
    from gtbench._messages import GtbenchError
    from gtbench._recorded import results
    from gtbench.model.config import BareConfig, Config, decay, depth, learning_rate, rate, setting, width
    from gtbench.model.model import Model
    from gtbench.model.stage import Stage
    from gtbench.model.study import Study
    from gtbench.model.tokenized import TokenConfig, TokenTransformer
    from gtbench.model.wrapping import wrap
    from gtbench.nn.graph import Graph

__all__ = [
    "BareConfig",
    "Config",
    "Graph",
    "GtbenchError",
    "Model",
    "Stage",
    "Study",
    "TokenConfig",
    "TokenTransformer",
    "compare",
    "decay",
    "depth",
    "fit",
    "learning_rate",
    "rate",
    "results",
    "run",
    "setting",
    "width",
    "wrap",
]

# Imported on first use, so that `--help` and `report` never load torch.
_HOMES = {
    "_api": ("compare", "fit", "run"),
    "_recorded": ("results",),
    "_messages": ("GtbenchError",),
    "model.config": ("BareConfig", "Config", "decay", "depth", "learning_rate", "rate", "setting", "width"),
    "model.model": ("Model",),
    "model.stage": ("Stage",),
    "model.study": ("Study",),
    "model.tokenized": ("TokenConfig", "TokenTransformer"),
    "model.wrapping": ("wrap",),
    "nn.graph": ("Graph",),
}


def __dir__() -> list[str]:
    return [*__all__, "nn"]


def __getattr__(name: str) -> Any:
    if name == "nn":
        return import_module("gtbench.nn")
    for module, names in _HOMES.items():
        if name in names:
            with without_collection():
                return getattr(import_module(f"gtbench.{module}"), name)
    raise AttributeError(f"module 'gtbench' has no attribute {name!r}")
