"""Label propagation, and Correct and Smooth. Y is one-hot on the training nodes T and zero elsewhere.

Spread(B, α, f):   Z = B, then 50 times Z ← f(αMZ + (1 − α)B),   M = D^(-1/2) A D^(-1/2), D⁻¹A or AD⁻¹

Label propagation   Spread(Y, α, clip to [0, 1])

Correct and Smooth  B = softmax(MLP(X)),   E = Y − B on T and zero elsewhere
    auto            R = Spread(E, α₁, clip to [−1, 1]),   C_i = B_i + R_i · mean_T ‖E_j‖₁ / ‖R_i‖₁
    fixed           R = Spread(E, α₁, reset T to E),      C = B + sR
    then            Spread(C with T reset to Y, α₂, clip to [0, 1])
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import torch
from _predictor import Predictor, PredictorConfig
from torch import Tensor, nn

from gtbench import BareConfig, Graph, Model, rate, setting, width
from gtbench.nn import adjacency

Operator = Literal["symmetric", "row", "column"]
STEPS = 50
LARGEST_SCALE = 1000
CITATION = (
    "Huang, He, Singh, Lim and Benson. Combining Label Propagation and Simple Models Out-performs Graph Neural "
    "Networks. ICLR 2021, arXiv 2010.13993."
)
DEPARTURES = (
    "Only training labels are spread; the original's functions can add the validation labels.",
    "Scores become logits by scaling each row to sum 1. A node that no label reaches gets the classes' frequencies.",
    "The operators have no self-loops. The original keeps those in a dataset's file.",
)


def spread(graph: Graph, operator: Operator, base: Tensor, alpha: float, after: Callable[[Tensor], Tensor]) -> Tensor:
    matrix, z = adjacency(graph, operator, loops=0), base
    for _ in range(STEPS):
        z = after(base.lerp(matrix @ z, alpha))
    return z


def known_labels(graph: Graph) -> Tensor:
    """Y's rows on T."""
    return nn.functional.one_hot(graph.train_labels, graph.num_classes).float()


def as_logits(graph: Graph, scores: Tensor) -> Tensor:
    totals = scores.sum(dim=1, keepdim=True)
    return (torch.where(totals > 0, scores / totals, known_labels(graph).mean(dim=0)) + 1e-9).log()


@dataclass(frozen=True)
class PropagationConfig(BareConfig):
    alpha: float = rate(0.9, between=(0.05, 1.0))
    operator: Operator = setting("column", choices=get_args(Operator))


class LabelPropagation(Model):
    name = "label_propagation"
    display = "Label propagation"
    family = "control"
    citation = CITATION
    departures = DEPARTURES
    starts = (
        PropagationConfig(alpha=0.73),
        PropagationConfig(alpha=0.99),
        PropagationConfig(alpha=0.054, operator="row"),
        PropagationConfig(),
        PropagationConfig(alpha=0.5, operator="symmetric"),
    )
    revision = 1

    @cached_property
    def logits(self) -> Tensor:
        graph, config = self.graph, self.config
        labels = torch.zeros(graph.num_nodes, graph.num_classes, device=graph.device)
        labels[graph.train_nodes] = known_labels(graph)
        return as_logits(graph, spread(graph, config.operator, labels, config.alpha, lambda z: z.clamp(0, 1)))

    def forward(self, nodes: Tensor) -> Tensor:
        return self.logits[nodes]


@dataclass(frozen=True)
class CorrectAndSmoothConfig(PredictorConfig):
    hidden: int = width(256, choices=(64, 256, 512))
    layers: int = setting(2, choices=(1, 2, 3), minimum=1)  # 1 is the linear base
    correction: Literal["auto", "fixed"] = setting("auto", choices=("auto", "fixed"))
    scale: float = setting(1.0, between=(0.3, 20.0), log=True, minimum=0)  # s
    correction_alpha: float = rate(0.98, between=(0.05, 1.0))
    correction_operator: Operator = setting("row", choices=get_args(Operator))
    smoothing_alpha: float = rate(0.76, between=(0.05, 1.0))
    smoothing_operator: Operator = setting("column", choices=get_args(Operator))


class CorrectAndSmooth(Model):
    name = "correct_and_smooth"
    display = "Correct and Smooth"
    family = "control"
    citation = CITATION
    departures = (
        *DEPARTURES,
        "The base is linear or an MLP, as the authors' is, and also has input dropout and decay. It reads raw or "
        "row-scaled features, where theirs are standardised and joined by spectral embeddings.",
        "Validation sees the corrected and smoothed scores; the original picks the epoch by the bare MLP.",
    )
    starts = (
        CorrectAndSmoothConfig(
            lr=0.0068,
            weight_decay=0.0001,
            input_dropout=0.57,
            dropout=0.71,
            scale=0.3,
            correction_alpha=0.96,
            correction_operator="column",
            smoothing_alpha=0.77,
            smoothing_operator="symmetric",
        ),
        CorrectAndSmoothConfig(
            lr=0.014,
            weight_decay=5e-5,
            input_dropout=0.085,
            dropout=0.37,
            correction="fixed",
            scale=3.1,
            correction_alpha=0.87,
            correction_operator="symmetric",
            smoothing_alpha=0.33,
        ),
        CorrectAndSmoothConfig(),
        CorrectAndSmoothConfig(
            lr=0.0025,
            weight_decay=0.0001,
            hidden=64,
            input_dropout=0.63,
            dropout=0.52,
            scale=2.4,
            correction_alpha=0.63,
            smoothing_alpha=0.69,
            smoothing_operator="symmetric",
        ),
        CorrectAndSmoothConfig(weight_decay=0, input_dropout=0, layers=3, batch_norm=True),
    )
    revision = 1

    def __init__(self, graph: Graph, config: CorrectAndSmoothConfig) -> None:
        super().__init__(graph, config)
        self.perceptron = Predictor(graph, config)

    def loss(self, nodes: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.perceptron(nodes), labels)

    def forward(self, nodes: Tensor) -> Tensor:
        return as_logits(self.graph, self.smooth(self.correct(self.perceptron().softmax(dim=1)))[nodes])

    def correct(self, base: Tensor) -> Tensor:
        graph, config, train = self.graph, self.config, self.graph.train_nodes
        known = known_labels(graph) - base[train]
        errors = torch.zeros_like(base).index_copy(0, train, known)
        arguments = (graph, config.correction_operator, errors, config.correction_alpha)
        if config.correction == "fixed":
            return base + config.scale * spread(*arguments, lambda z: z.index_copy(0, train, known))
        residual = spread(*arguments, lambda z: z.clamp(-1, 1))
        scale = known.abs().sum(dim=1).mean() / residual.abs().sum(dim=1, keepdim=True)
        return base + torch.where(scale <= LARGEST_SCALE, scale, 1) * residual  # 0/0 fails the comparison too

    def smooth(self, corrected: Tensor) -> Tensor:
        graph, config = self.graph, self.config
        guesses = corrected.index_copy(0, graph.train_nodes, known_labels(graph))
        return spread(graph, config.smoothing_operator, guesses, config.smoothing_alpha, lambda z: z.clamp(0, 1))
