"""What models share. The names in `__all__` are public; the submodules are private."""

from gtbench.nn.features import FeatureLinear
from gtbench.nn.masks import Dropout
from gtbench.nn.operators import adjacency

__all__ = ["Dropout", "FeatureLinear", "adjacency"]
