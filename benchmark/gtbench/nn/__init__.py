"""What models share. The names in `__all__` are public; the submodules are private."""

from gtbench.nn.layers.attention import Attention, EncoderBlock
from gtbench.nn.layers.basic import GATLayer, GCNLayer, Perceptron, Projection, initialise_normal
from gtbench.nn.layers.dense import Linear, product
from gtbench.nn.layers.edges import EdgeAttention
from gtbench.nn.layers.features import FeatureLinear, Features
from gtbench.nn.layers.heads import head_mix, head_scores, merge_heads, split_heads
from gtbench.nn.layers.hops import HopTokens, SmoothedLinear, polynomial_terms, smooth
from gtbench.nn.layers.masks import Dropout
from gtbench.nn.layers.operators import adjacency
from gtbench.nn.layers.pattern import Pattern
from gtbench.nn.layers.tokens import HopEncoder, NodeTokens
from gtbench.nn.precompute.approximate import EXACT_UP_TO
from gtbench.nn.precompute.neighbours import most_similar
from gtbench.nn.precompute.pagerank import top_pagerank
from gtbench.nn.precompute.partition import partition
from gtbench.nn.precompute.spectrum import eigenpairs

__all__ = [
    "EXACT_UP_TO",
    "Attention",
    "Dropout",
    "EdgeAttention",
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
