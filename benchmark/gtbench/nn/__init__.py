"""What models share. The names in `__all__` are public; the submodules are private."""

from gtbench.nn.approximate import EXACT_UP_TO
from gtbench.nn.attention import Attention, EncoderBlock
from gtbench.nn.dense import Linear, product
from gtbench.nn.features import FeatureLinear, Features
from gtbench.nn.heads import head_mix, head_scores, merge_heads, split_heads
from gtbench.nn.hops import HopTokens, SmoothedLinear, polynomial_terms, smooth
from gtbench.nn.layers import GATLayer, GCNLayer, Perceptron, Projection, initialise_normal
from gtbench.nn.masks import Dropout
from gtbench.nn.neighbours import most_similar
from gtbench.nn.operators import adjacency
from gtbench.nn.pagerank import top_pagerank
from gtbench.nn.partition import partition
from gtbench.nn.pattern import Pattern
from gtbench.nn.spectrum import eigenpairs
from gtbench.nn.tokens import HopEncoder, NodeTokens

__all__ = [
    "EXACT_UP_TO",
    "Attention",
    "Dropout",
    "EncoderBlock",
    "FeatureLinear",
    "Features",
    "GATLayer",
    "GCNLayer",
    "HopEncoder",
    "HopTokens",
    "Linear",
    "NodeTokens",
    "Pattern",
    "Perceptron",
    "Projection",
    "SmoothedLinear",
    "adjacency",
    "eigenpairs",
    "head_mix",
    "head_scores",
    "initialise_normal",
    "merge_heads",
    "most_similar",
    "partition",
    "polynomial_terms",
    "product",
    "smooth",
    "split_heads",
    "top_pagerank",
]
