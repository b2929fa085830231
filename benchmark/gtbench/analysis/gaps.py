"""Why a cell differs from a published score. What has been found lies in the models' folder, as `gaps.toml`."""

from functools import cache

import msgspec

from gtbench._files import shipped
from gtbench.analysis.comparisons import mean_score
from gtbench.analysis.published import Figure, figures_for, flagged
from gtbench.analysis.results import Results, Row

UNEXPLAINED = "Unexplained."


class Gap(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    split: str
    datasets: list[str]
    models: list[str]
    reason: str
    study: str = ""


@cache
def known_gaps(protocol: str) -> list[Gap]:
    """Those in the records of the protocol with this identity."""
    listed = msgspec.toml.decode((shipped("models") / "gaps.toml").read_bytes(), type=dict[str, list[Gap]])
    return listed.get(protocol, [])


def reason_for(results: Results, row: Row, dataset: str, split: str, figure: Figure) -> str:
    """Empty for a cell that is near that score."""
    cell, highest = results.cell(row, dataset, split), figures_for(results, row, dataset, split)[0]
    if cell is None or not flagged(mean_score(cell) - figure.mean):
        return ""
    if figure.mean < mean_score(cell) < highest.mean or (
        figure != highest and not flagged(mean_score(cell) - highest.mean)
    ):
        return f"The published scores disagree: another source has {highest.mean:.2f}."
    for gap in known_gaps(results.protocol.identity):
        if (gap.split, gap.study) == (split, row.study) and dataset in gap.datasets and row.model in gap.models:
            return gap.reason
    return UNEXPLAINED
