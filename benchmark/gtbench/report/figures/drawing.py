"""What all figures share: the style, intervals, and files with the same bytes every time."""

import io
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import matplotlib
import matplotlib.style
import pandas as pd
import seaborn
from fontTools import subset
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gtbench.analysis.results import Results
from gtbench.analysis.statistics import Estimate
from gtbench.report.markup import figure_text, has_formula

COLUMN_INCHES = 3.5
BLUE, ORANGE, GREEN, RED, *_ = seaborn.color_palette("colorblind")
GREY = "0.35"
INTERVAL_KEY = (
    "Dots are paired runs, or graphs in a pooled estimate; bars are 95% intervals. By the tables' corrected test, a "
    "blue triangle is above zero, an orange one below, and a grey circle not significant."
)
_MOST_KEY_COLUMNS = 6
_FAMILIES = {"GNN": (BLUE, "o"), "graph Transformer": (ORANGE, "s"), "control": (GREEN, "^")}
# For letters that the main font lacks, where they are installed.
_FURTHER_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Microsoft YaHei", "PingFang SC", "Arial Unicode MS")
_STYLE = {
    "font.size": 7,
    "axes.titlesize": 7.5,
    "axes.titlepad": 3,
    "axes.titley": 1,  # or each drawing measures all ticks to place the title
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
    "figure.dpi": 220,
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
    def of(cls, name: str, caption: str, frame: pd.DataFrame, figure: Figure) -> Picture:
        return cls(name, caption, frame, *rendered(figure), figure.get_figwidth())


def rendered(figure: Figure) -> tuple[bytes, bytes]:
    """As PDF and PNG. It is laid out once and by hand, since `savefig` would draw it all a further time for that."""
    FigureCanvasAgg(figure)
    if layout := figure.get_layout_engine():
        layout.execute(figure)
    figure.set_layout_engine(None)
    pdf, png = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", metadata={"Software": "gtbench"})
    # Cutting a font's layout tables down to the used letters is a third of a figure's time, and a PDF never reads them.
    dropped = [*subset.Options().drop_tables, "GSUB", "GPOS", "GDEF"]
    with patch.object(subset.Options, "_drop_tables_default", dropped, create=True):
        figure.savefig(pdf, format="pdf", metadata={"Creator": "gtbench", "Producer": None, "CreationDate": None})
    return pdf.getvalue(), png.getvalue()


def is_our_picture(path: Path) -> bool:
    return re.search(rb"Software\0gtbench|/Creator \(gtbench\)", path.read_bytes()) is not None


@contextmanager
def styled() -> Iterator[list[str]]:
    """Gives a list that afterwards holds the letters which no font has."""
    letters: list[str] = []
    installed = set(font_manager.get_font_names())
    style: Any = _STYLE | {"font.family": ["DejaVu Sans", *(name for name in _FURTHER_FONTS if name in installed)]}
    with (
        matplotlib.style.context("default"),
        matplotlib.rc_context(style),
        warnings.catch_warnings(record=True) as told,
    ):
        warnings.filterwarnings("default", "Glyph")
        yield letters
    glyphs = [re.match(r"Glyph (\d+)", str(warning.message)) for warning in told]
    letters += [chr(int(glyph[1])) for glyph in glyphs if glyph]
    for warning in (warning for warning, glyph in zip(told, glyphs, strict=True) if not glyph):
        warnings.warn(warning.message, stacklevel=3)


def new_figure(height: float, width: float = COLUMN_INCHES) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def add_key(figure: Figure, handles: list[Artist], names: list[str], side: str = "upper", **style: Any) -> None:
    """A legend in as many columns as fit. The figure grows by its height."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    style = {"loc": f"outside {side} center", "handlelength": 1.4, "handletextpad": 0.4, "columnspacing": 0.8, **style}
    for columns in range(min(len(names), _MOST_KEY_COLUMNS), 0, -1):
        legend = figure.legend(handles, names, ncols=columns, **style)
        size = legend.get_window_extent(renderer)
        if size.width <= figure.bbox.width or columns == 1:
            figure.set_figheight(figure.get_figheight() + size.height / figure.dpi)
            return
        legend.remove()


def panels_of(figure: Figure, count: int, across: int, **sharing: Any) -> list[Axes]:
    panels = list(figure.subplots(math.ceil(count / across), across, squeeze=False, **sharing).flat)
    for spare in panels[count:]:
        spare.remove()
    return panels[:count]


def style_of(results: Results, model: str) -> tuple[str, Any, str]:
    """Its entry in a legend, with the colour and the marker."""
    if results.models[model].builtin and (family := results.family(model)) in _FAMILIES:
        return family, *_FAMILIES[family]
    return "added", RED, "D"


def shortened(text: str, length: int = 34) -> str:
    return text if len(text) <= length or has_formula(text) else f"{text[: length - 1]}…"


def short_name(display: str) -> str:
    """A model's, where several stand side by side."""
    return shortened(display, 18)


def draw_band(axes: Axes, along: pd.Series, low: pd.Series, high: pd.Series, **style: Any) -> None:
    """The t interval of a few runs may reach past any possible score."""
    axes.fill_between(along, low.clip(0, 100), high.clip(0, 100), linewidth=0, **style)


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
    axes.set_yticks(range(len(labels)), [figure_text(shortened(label)) for label in labels], parse_math=True)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def tick_at(axes: Axes, labels: dict[float, str], across: int) -> None:
    """Along x, in one of `across` panels. A tick too near the last labelled one stays bare, so that none overlap."""
    places = axes.xaxis.get_transform().transform(list(labels))
    room, last, shown = (places[-1] - places[0]) * across / 16, -math.inf, []
    for place, label in zip(places, labels.values(), strict=True):
        if fits := place - last >= room:
            last = place
        shown.append(label if fits else "")
    axes.set_xticks(list(labels), shown)
    axes.minorticks_off()
