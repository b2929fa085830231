"""What all figures share: the style, intervals, and files with the same bytes every time."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib
import matplotlib.style
import pandas as pd
import seaborn
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gtbench.report.statistics import Estimate

COLUMN_INCHES = 3.5
BLUE, ORANGE, GREEN, RED, *_ = seaborn.color_palette("colorblind")
GREY = "0.35"
INTERVAL_KEY = (
    "Dots are paired runs, or graphs in a pooled estimate; bars are 95% intervals. A blue triangle is above zero, an "
    "orange one below, and a grey circle undecided."
)
_STYLE = {
    "font.family": "DejaVu Sans",
    "font.size": 7,
    "axes.titlesize": 7.5,
    "axes.titlepad": 3,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.labelsize": 7,
    "figure.titlesize": 8,
    "xtick.major.size": 2,
    "ytick.major.size": 0,
    "xtick.major.width": 0.6,
    "xtick.labelsize": 6.5,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # venues refuse the default Type 3
    "savefig.dpi": 220,
    "text.parse_math": False,  # a name with dollar signs is not a formula
}


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    frame: pd.DataFrame  # its numbers
    pdf: bytes
    png: bytes
    inches: float

    @classmethod
    def of(cls, name: str, caption: str, frame: pd.DataFrame, figure: Figure) -> "Picture":
        pdf, png = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png", metadata={"Software": None})
        figure.set_layout_engine(None)  # laying out is the slow part, and once is enough
        figure.savefig(pdf, format="pdf", metadata={"Creator": None, "Producer": None, "CreationDate": None})
        return cls(name, caption, frame, pdf.getvalue(), png.getvalue(), figure.get_figwidth())


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context("default"), matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def new_figure(height: float, width: float = COLUMN_INCHES) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def shortened(text: str, length: int = 34) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def draw_estimate(axes: Axes, position: float, estimate: Estimate) -> None:
    """Shape repeats what colour says, for readers who cannot rely on colour."""
    colour, marker = {1: (BLUE, ">"), -1: (ORANGE, "<"), 0: (GREY, "o")}[estimate.sign]
    axes.plot(
        estimate.values, [position + 0.24] * len(estimate.values), ".", color=colour, alpha=0.5, markersize=2.5, mew=0
    )
    axes.plot([estimate.low, estimate.high], [position] * 2, color=colour, linewidth=1)
    axes.plot(estimate.mean, position, marker, color=colour, markersize=3.5)


def label_rows(axes: Axes, labels: list[str]) -> None:
    """Rows from the top down, around a line at zero."""
    axes.axvline(0, color="0.75", linewidth=0.6, zorder=0)
    axes.set_yticks(range(len(labels)), list(map(shortened, labels)))
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
