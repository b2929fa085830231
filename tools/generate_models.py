"""Writes models.md from the registry. Run it with `make docs`."""

from pathlib import Path
from typing import Any

from gtbench.model.config import Setting, settings_of
from gtbench.model.registry import Registered, Registry
from gtbench.protocol.profile import DEFAULT, load_profile
from gtbench.protocol.protocol import Bound

_OPENING = f"""# Models

Generated from the registry by `make docs`. Each model's file opens with its equations.

All models stop and choose their epoch by the benchmark's [one rule](protocol.md#training), in place of their own.
Losses, optimiser groups, schedules and stages follow the originals. The tables below show each field's whole search
range, and what is left of it where the [profile](protocol.md#profiles) `{DEFAULT}` bounds it. The starts are bounded in
the same way when they are trained. A field without a range is not tuned, and `--set` can change any field.

Two departures concern the data, and so all models:

- Self-loops in a graph's file are dropped, and a model then adds its own where its equations have them. The originals
  of Specformer, ACM-GCN, BM-GCN, GCNII and Correct and Smooth keep the file's.
- Features are not row-scaled where some are negative, where no node has more than one, or where every row already sums
  to 1. `features` is then `raw` whatever the authors use, and a draw replaces a start that this repeats.

## How the starts were chosen

A model's five starts are the first trials of every search. The first is its **default**, the one to try on an unknown
graph. [tools/choose_starts.py](../tools/choose_starts.py) chose them by one procedure for all, on validation scores
alone, which are kept in [scores.csv](../tools/starts/scores.csv).

1. **Twelve candidates:** the authors' most typical setting, up to three [other published settings or
   remedies](../tools/starts/published.toml), the three starts of commit 54eabb9, and then the best draws of its
   searches, taken in turn from regimes with few or many labels and with or without homophily.
2. **Four columns for all twelve:** Citeseer's public split, BlogCatalog with few labels, and Computer and Minesweeper
   with many.
3. **Six more for the seven that cover those best:** Cora's public split, Photo and UAI2010 with few labels, and
   Chameleon, Flickr and Tolokers with many.
4. **A greedy cover.** A set's shortfall is the mean square of the gap between its best score and each column's best.
   The default has the least shortfall alone. The typical setting is always kept, and the rest are added one at a time.

Each score is one fit at a width of at most 64. Minesweeper is whole, since depth pays only with many labels. The other
graphs of over 4,000 nodes, and UAI2010, are sampled down to between 700 and 1,200, where a fit has at most 300 epochs.
So the procedure finds settings that fail, but cannot tell close ones apart.

A typical setting may need more width than a profile allows. Polynormer's, its fifth start, validates at 25 to 28 on
dense Photo at the width of 64 that `next` gives it. One fit at a width of 256 reached 93 in its local stage alone.

**The choice has seen the thirteen graphs of the dense, sparse and official tables**, as many of the authors' own
settings have. It has never seen the further graphs, so their table is the clean test.
"""


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _range(declared: Setting, bound: Bound | None = None) -> str:
    values = declared.between or declared.choices or ()
    texts = list(dict.fromkeys(_text(bound.clamp(value) if bound else value) for value in values))
    if declared.between:
        return " to ".join(texts) + (", log" if declared.log and len(texts) > 1 else "")
    return ", ".join(texts)


def _bounded_range(declared: Setting, default: Any) -> str:
    """Empty where the profile changes nothing."""
    protocol = load_profile(DEFAULT).protocol()
    whole = declared if declared.between or declared.choices else Setting(choices=(default,))
    usual, sparse = (_range(whole, protocol.bounds_for(split).get(declared.role)) for split in ("dense", "sparse"))
    if usual == _range(whole):
        return ""
    return usual if usual == sparse else f"{usual}; sparse split: {sparse}"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _section(entry: Registered) -> str:
    model = entry.model
    file = getattr(entry.code, "entry", "").removesuffix("__init__.py")
    lines = [f"## {model.display}", "", f"`{entry.name}`, {model.family}, in [models/{file}](../models/{file}).", ""]
    lines += [model.citation, ""]
    if model.departures:
        lines += ["Departures from the original:", "", *(f"- {text}" for text in model.departures), ""]
    later_starts = (f"Start {number}" for number in range(2, len(model.starts) + 1))
    header = ["Field", "Search", f"Under `{DEFAULT}`", "Default", *later_starts]
    lines += [_row(*header), "|---" * len(header) + "|"]
    for name, declared in settings_of(type(model.starts[0])).items():
        values = [getattr(start, name) for start in model.starts]
        lines.append(_row(f"`{name}`", _range(declared), _bounded_range(declared, values[0]), *map(_text, values)))
    return "\n".join(lines) + "\n"


def page() -> str:
    return "\n".join([_OPENING, *(_section(entry) for entry in Registry.discover().entries.values() if entry.builtin)])


if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs" / "models.md").write_text(page(), encoding="utf-8")
