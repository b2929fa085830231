"""The training recipe that Transformers over each node's own tokens share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from gtbench._machine import require_memory
from gtbench.model.config import Config, decay, learning_rate, rate, setting, width
from gtbench.model.model import Model
from gtbench.nn.graph import Graph
from gtbench.nn.layers.basic import initialise_normal

_FINAL_LR, _FINAL_UPDATE = 1e-4, 1000
_AUTHORS_WIDTH = 512
_ACTIVATIONS_A_TOKEN = 12


@dataclass(frozen=True)
class TokenConfig(Config):
    lr: float = learning_rate(1e-3, between=(5e-4, 1e-2), role="peak lr")
    weight_decay: float = decay(1e-5, choices=(1e-5, 1e-3, 0.1))  # AdamW's is times lr, so small ones are all alike
    hidden: int = width(512, choices=(128, 256, 512))
    layers: int = setting(1, choices=(1, 2, 3), minimum=1, role="blocks")
    heads: int = setting(8, minimum=1, divides="hidden")
    dropout: float = rate(0.1, between=(0.0, 0.6))
    attention_dropout: float = rate(0.1, between=None)
    warmup: int = setting(400, minimum=1, maximum=_FINAL_UPDATE - 1, role="warmup")
    batch_size: int = setting(2000, minimum=1)


class TokenTransformer(Model):
    """Mini-batches and AdamW. The learning rate rises for `warmup` updates, then falls to 1e-4 at update 1000."""

    family = "graph Transformer"
    departures: ClassVar[Sequence[str]] = (
        "Weights after the input projection start with deviation 0.02 √(512/h) / √L. That is the original at h = 512; "
        "unscaled, a narrower model's attention starts too weak beside its skip connection.",
    )
    config: TokenConfig
    batch_size: int

    def __init__(self, graph: Graph, config: TokenConfig, tokens: int) -> None:
        """`tokens` is how many a node has, for the estimate of a batch's memory."""
        super().__init__(graph, config)
        self.batch_size = config.batch_size
        batch = min(config.batch_size, len(graph.train_nodes))
        activations = batch * tokens * _ACTIVATIONS_A_TOKEN + 40 * config.hidden
        require_memory(4 * config.layers * config.hidden * activations, f"a batch of {batch:,} nodes")

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), self.config.lr, weight_decay=self.config.weight_decay, fused=True)

    def schedule(self, update: int) -> float:
        warmup, final = self.config.warmup, _FINAL_LR / max(self.config.lr, _FINAL_LR)
        if update <= warmup:
            return update / warmup
        return final + (1 - final) * max(0, _FINAL_UPDATE - update) / (_FINAL_UPDATE - warmup)

    def initialise(self, input_projection: nn.Module) -> None:
        """Call this once all layers are built."""
        deviation = 0.02 / math.sqrt(self.config.layers)
        initialise_normal(self, deviation * math.sqrt(_AUTHORS_WIDTH / self.config.hidden))
        initialise_normal(input_projection, deviation)
