"""Matching what users type to registered names."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from gtbench._messages import GtbenchError


def normalise(name: str) -> str:
    """Letter case, `-` and `_` do not matter, so the paper's spellings work."""
    return name.casefold().replace("-", "").replace("_", "")


def file_and_class(typed: str) -> tuple[Path, str] | None:
    """Of a model that is typed as `FILE.py:Class`, or as the file alone."""
    match = re.fullmatch(r"(.+\.py)(?::(\w*))?", typed)
    return (Path(match[1]).expanduser(), match[2] or "") if match else None


def find(name: str, known: Iterable[str]) -> str | None:
    return next((candidate for candidate in known if normalise(candidate) == normalise(name)), None)


def resolve(name: str, known: Iterable[str], kind: str) -> str:
    """The known name that `name` spells, or an error with the nearest ones."""
    spellings = {normalise(candidate): candidate for candidate in known}
    if normalise(name) in spellings:
        return spellings[normalise(name)]
    nearest = [spellings[match] for match in get_close_matches(normalise(name), spellings)]
    hint = f"Did you mean {' or '.join(nearest)}?" if nearest else f"Choose from: {', '.join(spellings.values())}."
    raise GtbenchError(f"unknown {kind} '{name}'. {hint}")
