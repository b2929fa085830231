"""A fair benchmark of graph Transformers and GNNs on node classification.

The public API is the names in `gtbench.__all__` and `gtbench.nn.__all__`. Every other module and name is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gtbench._api import fit, run
    from gtbench._messages import GtbenchError
    from gtbench.contract.config import BareConfig, Config, decay, depth, learning_rate, rate, setting, width
    from gtbench.contract.model import Model
    from gtbench.contract.stage import Stage
    from gtbench.contract.study import Study
    from gtbench.contract.tokenized import TokenConfig, TokenTransformer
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
    "decay",
    "depth",
    "fit",
    "learning_rate",
    "rate",
    "run",
    "setting",
    "width",
]

# Imported on first use, so that `--help` and `report` never load torch.
_HOMES = {
    "_api": ("fit", "run"),
    "_messages": ("GtbenchError",),
    "contract.config": ("BareConfig", "Config", "decay", "depth", "learning_rate", "rate", "setting", "width"),
    "contract.model": ("Model",),
    "contract.stage": ("Stage",),
    "contract.study": ("Study",),
    "contract.tokenized": ("TokenConfig", "TokenTransformer"),
    "nn.graph": ("Graph",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"gtbench.{module}"), name)
    raise AttributeError(f"module 'gtbench' has no attribute {name!r}")
