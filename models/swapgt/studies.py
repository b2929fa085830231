"""SwapGT's ablations. The paper's own values are not available, so these variants are this project's."""

from typing import Any

from _width import WIDTH_CAP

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
        meanings={
            "CAL, p = 0.5": "the whole model, with its center alignment loss (CAL) and token swapping",
            "no CAL, p = 0.5": "without that loss",
            "CAL, p = 0": "without swapping",
            "no CAL, p = 0": "without either",
        },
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
        meanings={
            "swapping": "the whole model, whose further sequences come from swapping tokens",
            "one top-k": "a single sequence, of the k most similar nodes",
            "one top-2k": "a single sequence, twice as long",
            "random from top 2k": "the further sequences are drawn from the 2k most similar nodes",
            "top third swaps more": "the most similar third of the tokens swaps with 0.8, at a mean of 0.5",
            "top third swaps less": "likewise, with 0.2",
        },
    ),
    Study(
        "released",
        {"equations": {}, **SWITCHES},
        title="The released code's switches, one at a time",
        meanings={
            "equations": "as the paper describes it",
            "dot product": "similarity is a dot product, not a cosine",
            "restart in topology": "the propagated features restart with 0.1",
            "joint attention": "all of a node's sequences attend to each other",
            "overwriting swaps": "each round swaps half the positions, and draws from the sets as they then are",
            "raw swapped tokens": "swapped topology tokens hold raw features",
            "extra skip": "the input is added again after each block",
        },
    ),
    WIDTH_CAP,
)
