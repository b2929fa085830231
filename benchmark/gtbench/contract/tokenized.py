"""What NAGphormer, VCR-Graphormer and SwapGT share: their training recipe, and the first two their encoder."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gtbench._machine import require_memory
from gtbench.contract.config import Config, decay, learning_rate, rate, require_whole_heads, setting, width
from gtbench.contract.model import Model
from gtbench.nn.attention import EncoderBlock, softmax
from gtbench.nn.graph import Graph
from gtbench.nn.layers import initialise_normal

_FINAL_LR, _FINAL_UPDATE = 1e-4, 1000
_AUTHORS_WIDTH = 512
_ACTIVATIONS_A_TOKEN = 12

RESCALED = (
    "Weights after the input projection start with deviation 0.02 √(512/h) / √L. That is the original at h = 512; "
    "unscaled, a narrower model's attention starts too weak beside its skip connection."
)


@dataclass(frozen=True)
class TokenConfig(Config):
    lr: float = learning_rate(1e-3, 5e-4, 1e-2, role="peak lr")
    weight_decay: float = decay(1e-5)
    hidden: int = width(512, choices=(128, 256, 512))
    layers: int = setting(1, choices=(1, 2, 3), minimum=1, _role="blocks")
    heads: int = setting(8, minimum=1)
    dropout: float = rate(0.1, between=(0.0, 0.6))
    attention_dropout: float = rate(0.1, between=None)
    warmup: int = setting(400, minimum=1, maximum=_FINAL_UPDATE - 1, _role="warmup")
    batch_size: int = setting(2000, minimum=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole_heads(self.hidden, self.heads)


class TokenTransformer(Model):
    """Mini-batches and AdamW. The learning rate rises for `warmup` updates, then falls to 1e-4 at update 1000."""

    family = "graph Transformer"
    config: TokenConfig
    batch_size: int

    def __init__(self, graph: Graph, config: TokenConfig, tokens: int) -> None:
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
        deviation = 0.02 / math.sqrt(self.config.layers)
        initialise_normal(self, deviation * math.sqrt(_AUTHORS_WIDTH / self.config.hidden))
        initialise_normal(input_projection, deviation)


class HopEncoder(nn.Module):
    """NAGphormer from projected tokens to logits: blocks, a norm, an attention readout around token 0, and a head."""

    def __init__(self, config: TokenConfig, classes: int, block: Callable[..., nn.Module] = EncoderBlock) -> None:
        super().__init__()
        hidden, half = config.hidden, max(1, config.hidden // 2)
        arguments = (hidden, config.heads, 2 * hidden, config.dropout, config.attention_dropout)
        self.blocks = nn.Sequential(*(block(*arguments) for _ in range(config.layers)))
        self.norm = nn.LayerNorm(hidden)
        self.readout = nn.Linear(2 * hidden, 1)
        self.head = nn.Sequential(nn.Linear(hidden, half), nn.ReLU(), nn.Linear(half, classes))

    def forward(self, tokens: Tensor) -> Tensor:
        z = self.norm(self.blocks(tokens))
        # The score is Lin([Z_0 ‖ Z_k]). Its Z_0 half and its bias are the same for every k, and cancel in the softmax.
        scores = z @ self.readout.weight[0, z.shape[-1] :]
        weights = nn.functional.pad(softmax(scores[:, 1:]), (1, 0), value=1.0)
        return self.head((weights.unsqueeze(-1) * z).sum(dim=1))
