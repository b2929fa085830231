"""Token sets and token swapping. A token is a node number, never a copy of its features."""

import torch
from torch import Tensor

from gtbench import Graph, GtbenchError
from gtbench.nn import most_similar

from .config import SwapGTConfig


def top_third(k: int) -> int:
    return max(1, round(k / 3))


def swap(sets: Tensor, probability: Tensor | float, rounds: int) -> Tensor:
    """Each round replaces each token j, with its position's probability, by a uniform draw from j's original set."""
    tokens = sets
    for _ in range(rounds):
        drawn = sets[tokens, torch.randint(sets.shape[1], sets.shape)]
        tokens = torch.where(torch.rand(sets.shape) < probability, drawn, tokens)
    return tokens


def swap_overwriting(sets: Tensor, rounds: int) -> Tensor:
    """The released code: half of the positions, the same for every node, drawing from the sets as they now are."""
    count, k = sets.shape
    for _ in range(rounds):
        positions = torch.randperm(k)[: k // 2]
        drawn = sets[sets[:, positions], torch.randint(k, (count, len(positions)))]
        sets = sets.index_copy(1, positions, drawn)
    return sets


def sequences(ranked: Tensor, config: SwapGTConfig) -> Tensor:
    """n × (1 + s) × (1 + k): the node, then its tokens. `ranked` holds each node's most similar nodes in order."""
    sets = ranked[:, : config.k]
    probability = torch.full((config.k,), config.p)
    if config.p_top is not None:
        probability[: top_third(config.k)] = config.p_top
    lists = [sets]
    for _ in range(config.s):
        if config.sampling == "random":
            lists.append(ranked.gather(1, torch.rand(ranked.shape).argsort(dim=1)[:, : config.k]))
        elif config.swapping == "overwrite":
            lists.append(swap_overwriting(lists[-1], config.t))
        else:
            lists.append(swap(sets, probability, config.t))
    own = torch.arange(len(sets)).view(-1, 1, 1).expand(-1, len(lists), 1)
    return torch.cat([own, torch.stack(lists, dim=1)], dim=2)


def token_table(graph: Graph, config: SwapGTConfig) -> Tensor:
    """n × 2 views × (1 + s) × (1 + k) rows of [X; X^T]: node j is row j with raw features, n + j with propagated."""
    if graph.num_nodes <= config.k:
        raise GtbenchError(f"k = {config.k} needs a graph of more than {config.k} nodes, not {graph.num_nodes}")
    count = 2 * config.k if config.sampling == "random" else config.k
    cosine = config.similarity == "cosine"
    attribute, topology = (
        sequences(most_similar(graph, count, cosine=cosine, hops=hops, restart=config.topology_restart).cpu(), config)
        for hops in (0, config.hops)
    )
    topology = topology + graph.num_nodes
    if config.swapped_topology == "raw":
        topology[:, 1:, 1:] -= graph.num_nodes
    return torch.stack([attribute, topology], dim=1).to(graph.device)
