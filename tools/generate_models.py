"""Writes models.md from the registry. Run it with `make docs`."""

from pathlib import Path

from gtbench.model.config import Setting, settings_of
from gtbench.model.registry import Registered, Registry

_OPENING = """# Models

Generated from the registry by `make docs`. Each model's file opens with its equations.

All models stop and choose their epoch by the benchmark's [one rule](protocol.md#training), in place of their own.
Losses, optimiser groups, schedules and stages follow the originals. The tables below show each field's search range
and its three starting points before a [profile](protocol.md#profiles) bounds them. A field without a range is not
tuned, and `--set` can change any field.

Two departures concern the data, and so all models:

- Self-loops in a graph's file are dropped, and a model then adds its own where its equations have them. The originals
  of Specformer, ACM-GCN and BM-GCN keep the file's.
- Features are not row-scaled where some are negative, where no node has more than one, or where every row already sums
  to 1. `features` is then `raw` whatever the authors use, and a draw replaces a starting point that this repeats.
"""


def _range(declared: Setting) -> str:
    if declared.between:
        return f"{declared.between[0]:g} to {declared.between[1]:g}" + (", log" if declared.log else "")
    return ", ".join(map(str, declared.choices or ()))


def _section(entry: Registered) -> str:
    model = entry.model
    file = getattr(entry.source, "entry", "").removesuffix("__init__.py")
    lines = [f"## {model.display}", "", f"`{entry.name}`, {model.family}, in [models/{file}](../models/{file}).", ""]
    lines += [model.citation, ""]
    lines += ["Departures from the original:", "", *(f"- {text}" for text in model.departures), ""] * bool(
        model.departures
    )
    lines += ["| Field | Search | Start 1 | Start 2 | Start 3 |", "|---|---|---|---|---|"]
    for name, declared in settings_of(type(model.starts[0])).items():
        lines.append(
            f"| `{name}` | {_range(declared)} | {' | '.join(str(getattr(start, name)) for start in model.starts)} |"
        )
    return "\n".join(lines) + "\n"


def page() -> str:
    return "\n".join([_OPENING, *(_section(entry) for entry in Registry.discover().entries.values() if entry.builtin)])


if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs" / "models.md").write_text(page(), encoding="utf-8")
