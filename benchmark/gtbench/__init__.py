"""A fair benchmark of graph Transformers and GNNs on node classification.

The public API is the names in `gtbench.__all__` and `gtbench.nn.__all__`. Every other module and name is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gtbench._api import run
    from gtbench._messages import GtbenchError
    from gtbench.contract.config import Config, rate, setting, width
    from gtbench.contract.model import Model
    from gtbench.contract.study import Study
    from gtbench.nn.graph import Graph

__all__ = ["Config", "Graph", "GtbenchError", "Model", "Study", "rate", "run", "setting", "width"]

# Imported on first use, so that `--help` and `report` never load torch.
_HOMES = {
    "Config": "contract.config",
    "Graph": "nn.graph",
    "GtbenchError": "_messages",
    "Model": "contract.model",
    "Study": "contract.study",
    "rate": "contract.config",
    "run": "_api",
    "setting": "contract.config",
    "width": "contract.config",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gtbench' has no attribute {name!r}")
    return getattr(import_module(f"gtbench.{_HOMES[name]}"), name)
