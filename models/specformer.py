"""Specformer: a Transformer over the Laplacian's eigenvalues learns the spectral filters.

Λ = U diag(λ) Uᵀ,   ω_j = 100 · 10000^(−2j/h)
Φ = Lin_{h→m}(block(Lin([λ ‖ sin(λω) ‖ cos(λω)])))         one new spectrum for each head; `low_pass` adds (1 − λ)/m
H⁰ = Drop_f(Lin(ReLU(Lin(Drop_f(X)))))
H^l = w_0 ⊙ Drop_r(H^(l−1)) + Σ_{j=1..m} w_j ⊙ Drop_r(U (Φ_j ⊙ UᵀH^(l−1)))
logits = H^L
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gtbench import Config, Graph, Model, decay, learning_rate, rate, setting, width
from gtbench.nn import (
    EXACT_UP_TO,
    Dropout,
    EncoderBlock,
    Linear,
    Perceptron,
    adjacency,
    eigenpairs,
    initialise_normal,
    polynomial_terms,
    product,
)

# Outside a narrower interval, the middle's polynomial would blow up the errors of the eigenvectors.
LEAST_RADIUS = 0.5


@dataclass(frozen=True)
class SpecformerConfig(Config):
    # From 5e-4 up, two layers can stay near chance where 2e-4 learns, so the common floor must not apply.
    lr: float = learning_rate(2e-4, between=(2e-4, 5e-3), role="sensitive lr")
    weight_decay: float = decay(1e-3)
    hidden: int = width(32, choices=(32, 64))
    heads: int = setting(2, choices=(1, 2, 4), minimum=1, divides="hidden")
    layers: int = setting(2, choices=(1, 2), minimum=1)
    # Any dropout here stores and masks every attention score, which triples a fit on the whole spectrum.
    spectrum_dropout: float = setting(0.0, choices=(0.0, 0.1, 0.2, 0.5), minimum=0, maximum=1, role="spectrum dropout")
    feature_dropout: float = rate(0.7)
    propagation_dropout: float = rate(0.5, between=(0.0, 0.5))
    low_pass: bool = setting(False, choices=(False, True))
    # A graph with more nodes than this keeps `eigenpairs`, half from each end.
    whole_spectrum_nodes: int = setting(10**9, minimum=0, role="whole spectrum")
    eigenpairs: int = setting(512, minimum=2)
    # These stand for all eigenvalues between the ends, where a filter is the polynomial through them.
    middle_tokens: int = setting(1, choices=(4,), minimum=1)

    def truncates(self, nodes: int) -> bool:
        return nodes > max(self.whole_spectrum_nodes, self.eigenpairs)


class SpectrumEncoder(nn.Module):
    def __init__(self, config: SpecformerConfig) -> None:
        super().__init__()
        hidden, dropout = config.hidden, config.spectrum_dropout
        self.frequencies: Tensor
        self.register_buffer("frequencies", 100 * 10000 ** (-2 * torch.arange(hidden // 2) / hidden), persistent=False)
        self.input = Linear(2 * (hidden // 2) + 1, hidden)
        self.block = EncoderBlock(hidden, config.heads, hidden, dropout, dropout)
        self.decoder = Linear(hidden, config.heads)
        initialise_normal(self, 0.01)
        bound = math.sqrt(6 / (4 * hidden))  # Xavier's, for the packed 3h × h projection
        for layer in (self.block.attention.query, self.block.attention.key, self.block.attention.value):
            nn.init.uniform_(layer.weight, -bound, bound)

    def forward(self, values: Tensor, counts: Tensor) -> Tensor:
        """Φ: eigenvalues × heads. Each value stands for `counts` equal ones."""
        if self.training and self.block.dropout.p:
            return self.encode(values, counts)
        # Without dropout, equal eigenvalues are equal tokens: one stands for all, its key weighted by their number.
        distinct, position = values.unique(return_inverse=True)
        totals = torch.zeros_like(distinct).index_add(0, position, counts)
        return self.encode(distinct, totals).index_select(0, position)

    def encode(self, values: Tensor, counts: Tensor) -> Tensor:
        key_bias = counts.log()[None] if (counts != 1).any() else None
        angles = values[:, None] * self.frequencies
        tokens = self.input(torch.cat([values[:, None], angles.sin(), angles.cos()], dim=1))
        return self.decoder(self.block(tokens[None], key_bias)[0])


class Specformer(Model):
    name = "specformer"
    display = "Specformer"
    family = "graph Transformer"
    citation = (
        "Bo, Shi, Wang and Liao. Specformer: Spectral Graph Neural Networks Meet Transformers. "
        "ICLR 2023, arXiv 2303.01028."
    )
    departures = (
        "The bases are mixed linearly, as in the authors' small-graph code. Their large-graph form is not offered.",
        "`low_pass` starts the filters at the normalised adjacency. The original's start flat, and on few labels can "
        "grow high-pass.",
        "Above `whole_spectrum_nodes` nodes, only `eigenpairs` eigenpairs are kept, half from each end. Four tokens "
        "stand for the eigenvalues between them, where each filter is the cubic through those four. The tables "
        "footnote it, and `paper` never truncates.",
        "Row scaling divides by the row's sum, not by max(sum, 1). The two agree on binary features.",
    )
    starts = (
        SpecformerConfig(
            lr=0.001,
            weight_decay=0.0001,
            hidden=64,
            heads=1,
            layers=1,
            feature_dropout=0.3,
            propagation_dropout=0.2,
            middle_tokens=4,
        ),
        SpecformerConfig(features="row", middle_tokens=4),
        SpecformerConfig(
            features="row",
            lr=0.0025,
            weight_decay=5e-5,
            hidden=64,
            layers=1,
            feature_dropout=0.047,
            propagation_dropout=0.11,
            middle_tokens=4,
        ),
        SpecformerConfig(
            lr=0.0039,
            weight_decay=5e-5,
            hidden=64,
            heads=1,
            layers=1,
            feature_dropout=0.49,
            propagation_dropout=0.25,
            low_pass=True,
            middle_tokens=4,
        ),
        SpecformerConfig(
            features="row",
            lr=0.0019,
            weight_decay=0.0005,
            hidden=64,
            heads=4,
            layers=1,
            feature_dropout=0.57,
            propagation_dropout=0.49,
            low_pass=True,
            middle_tokens=4,
        ),
    )
    revision = 3

    values: Tensor
    counts: Tensor
    vectors: Tensor

    def __init__(self, graph: Graph, config: SpecformerConfig) -> None:
        super().__init__(graph, config)
        half = config.eigenpairs // 2
        ends = (config.eigenpairs - half, half) if config.truncates(graph.num_nodes) else (graph.num_nodes, 0)
        values, vectors = map(torch.from_numpy, eigenpairs(graph, *ends))
        counts = torch.ones_like(values)
        # Dropping the middle of the spectrum would drop most of each node's own features from every head.
        if middle := graph.num_nodes - len(values):
            points = self.middle_points(values, ends[0])
            values = torch.cat([values, points])
            counts = torch.cat([counts, torch.full_like(points, middle / len(points))])
        for name, tensor in (("values", values), ("counts", counts), ("vectors", vectors)):
            self.register_buffer(name, tensor, persistent=False)
        self.encoder = SpectrumEncoder(config)
        self.perceptron = Perceptron(graph, config.hidden, input_dropout=config.feature_dropout, dropout=0)
        initialise_normal(self.perceptron, 0.01)
        self.mix = nn.Parameter(torch.ones(config.layers, config.heads + 1, graph.num_classes))
        self.feature_dropout = Dropout(config.feature_dropout)
        self.propagation_dropout = Dropout(config.propagation_dropout)

    def middle_points(self, kept: Tensor, low: int) -> Tensor:
        """The middle's mean if it has one token, and else the Chebyshev points of its interval."""
        nodes, tokens = self.graph.num_nodes, self.config.middle_tokens
        if tokens == 1:
            return (nodes - kept.sum(dim=0, keepdim=True)) / (nodes - len(kept))  # Λ's trace is the number of nodes
        centre, radius = (kept[low] + kept[low - 1]) / 2, ((kept[low] - kept[low - 1]) / 2).clamp(min=LEAST_RADIUS)
        return centre + radius * (math.pi * (torch.arange(tokens) + 0.5) / tokens).cos()

    def forward(self, nodes: Tensor) -> Tensor:
        filters = self.encoder(self.values, self.counts)
        if self.config.low_pass:
            filters = filters + (1 - self.values[:, None]) / self.config.heads
        h = self.feature_dropout(self.perceptron())
        for mix in self.mix[:-1]:
            h = self.propagate(h, filters, mix, slice(None))
        return self.propagate(h, filters, self.mix[-1], nodes)

    def propagate(self, h: Tensor, filters: Tensor, mix: Tensor, rows: Tensor | slice) -> Tensor:
        kept = self.vectors.shape[1]
        # A filter is a polynomial p on the whole spectrum, which needs no eigenvectors, and Φ − p on the kept ends.
        ends, polynomial = filters[:kept], h.new_zeros(())
        if len(filters) > kept:
            ends, polynomial = self.split_off_polynomial(h, filters, rows)
        filtered = ends[:, :, None] * product(self.vectors.T, h)[:, None, :]  # eigenvalues × heads × classes
        bases = product(self.vectors[rows], filtered.flatten(1)).unflatten(1, filtered.shape[1:]) + polynomial
        return (mix * self.propagation_dropout(torch.cat([h[rows, None], bases], dim=1))).sum(dim=1)

    def split_off_polynomial(self, h: Tensor, filters: Tensor, rows: Tensor | slice) -> tuple[Tensor, Tensor]:
        """Φ − p at the kept eigenvalues, and p(Λ)h, for each head's p through its middle tokens."""
        kept, tokens = self.vectors.shape[1], self.config.middle_tokens
        powers = torch.vander(1 - self.values, tokens, increasing=True)  # of S = I − Λ
        coefficients = torch.linalg.solve(powers[kept:], filters[kept:])
        terms = polynomial_terms(adjacency(self.graph, loops=0), h, tokens - 1)
        polynomial = torch.stack([term[rows] for term in terms], dim=-1) @ coefficients
        return filters[:kept] - powers[:kept] @ coefficients, polynomial.mT

    @classmethod
    def footnote(cls, config: SpecformerConfig, nodes: int) -> str | None:
        if not config.truncates(nodes):
            return None
        pairs = f"{config.eigenpairs} {'approximate ' if nodes > EXACT_UP_TO else ''}eigenpairs"
        return f"Spectrum truncated to {pairs} above {config.whole_spectrum_nodes:,} nodes"

    @classmethod
    def attention_scores(cls, config: SpecformerConfig, nodes: int) -> float:
        return 0 if config.truncates(nodes) else config.heads * nodes**2
