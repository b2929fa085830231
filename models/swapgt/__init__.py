"""SwapGT, as its paper's equations and as its authors' code. `model.py` is the place to start reading."""

from .model import SwapGT, SwapGTReleased

__all__ = ["SwapGT", "SwapGTReleased"]
