"""SwapGT's ablations. The paper's own values are not available, so these variants are this project's."""

from typing import Any

from gtbench import Study

from .config import SWITCHES, SwapGTConfig
from .tokens import top_third


def hierarchical(config: SwapGTConfig, p_top: float) -> dict[str, Any]:
    """The top third swaps with `p_top`, and the rest so that the mean stays 0.5."""
    top = top_third(config.k)
    return {"p_top": p_top, "p": (0.5 * config.k - p_top * top) / (config.k - top)}


PUBLISHED = Study("published", {"authors' settings": {}}, title="The authors' settings", as_published=(2000, 50))

STUDIES = (
    PUBLISHED,
    Study(
        "cal",
        {
            "CAL, p = 0.5": {},
            "no CAL, p = 0.5": {"alignment": 0},
            "CAL, p = 0": {"p": 0},
            "no CAL, p = 0": {"alignment": 0, "p": 0},
        },
        title="Center alignment loss",
        base="tuned",
        caveat="The other settings were chosen with CAL on. Without swapping, CAL still acts on dropout noise.",
    ),
    Study.over("swap_p", "p", (0, 0.25, 0.5, 0.75, 1), title="Swap probability p", base="tuned"),
    Study.over("swap_t", "t", (1, 2, 3, 4), title="Swap rounds t", base="tuned"),
    Study(
        "token_strategy",
        {
            "swapping": {},
            "one top-k": {"s": 0},
            "one top-2k": lambda config: {"s": 0, "k": 2 * config.k},
            "random from top 2k": {"sampling": "random"},
            "top third swaps more": lambda config: hierarchical(config, 0.8),
            "top third swaps less": lambda config: hierarchical(config, 0.2),
        },
        title="Token strategy",
        base="tuned",
        caveat="A single sequence has no CAL either.",
    ),
    Study("released", {"equations": {}, **SWITCHES}, title="The released code's switches, one at a time"),
)
