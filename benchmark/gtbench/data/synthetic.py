"""A seeded contextual stochastic block model (Deshpande et al. 2018), with bag-of-words features."""

import numpy as np

from gtbench.data.graph import GraphData


def contextual_block_model(
    *,
    nodes: int,
    classes: int,
    features: int,
    edges: int,
    homophily: float,
    signal: float,
    seed: int,
    density: float = 0.1,
) -> GraphData:
    """A node uses the words of its own class `signal` times as often as other words."""
    generator = np.random.RandomState(seed)  # its stream is frozen across NumPy versions
    labels = np.arange(nodes) % classes
    own_words = labels[:, None] == np.arange(features) % classes
    words = generator.random_sample((nodes, features)) < density * np.where(own_words, signal, 1)
    source = generator.randint(nodes, size=edges)
    shift = np.where(generator.random_sample(edges) < homophily, 0, generator.randint(1, classes, size=edges))
    target = generator.randint(nodes // classes, size=edges) * classes + (labels[source] + shift) % classes
    return GraphData.build(words, np.stack([source, target], axis=1), labels)
