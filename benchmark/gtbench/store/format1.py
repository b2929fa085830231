"""Reads format 1, which had one manifest and whole conditions in every record. Its files are never rewritten."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from gtbench._files import digest
from gtbench._messages import GtbenchError, notice
from gtbench.protocol.protocol import Overrides
from gtbench.store.cell import Cell, Records
from gtbench.store.descriptions import (
    Cells,
    Columns,
    DatasetDescription,
    Description,
    ModelDescription,
    ProtocolDescription,
    StudyDescription,
    is_numbered,
)
from gtbench.store.lines import require_known_format
from gtbench.store.record import Environment, Record

# Format 1 knew a protocol by its label alone. Some plans of format 2 add cells to its `cpu`, under this identity.
_CPU_IDENTITY = "1e39c55d1e16c3c1"
_SHIPPED_DATASETS = ("photo", "acm", "computer", "citeseer", "blogcatalog", "uai2010", "flickr")
_BUILTIN_DATASETS = (*_SHIPPED_DATASETS, "wikics", "csbm")


class _Envelope(Struct):
    """The fields whose form has changed."""

    kind: Literal["trial", "run"]
    status: Literal["complete", "pruned", "failed"]
    conditions: dict[str, Any]
    provenance: dict[str, Any]
    objective: dict[str, float] = msgspec.field(default_factory=dict)


class _Manifest(Struct):
    format: int
    entries: list[tuple[tuple[str, ...], Any]] = msgspec.field(default_factory=list)


def decode_record(line: bytes) -> tuple[Environment, Record]:
    values = msgspec.json.decode(line)
    old = msgspec.convert(values, _Envelope)
    versions = {name: str(value) for name, value in old.provenance.items() if value is not None}
    machine, device = versions.pop("machine", ""), versions.pop("device", "cpu")
    environment = Environment(machine=machine, device=device, versions=versions)
    values |= {"environment": environment.name, "cut": old.status == "pruned"}
    values["objective"] = [old.objective.get(str(old.conditions.get("metric"))), old.objective.get("loss")]
    if old.status == "failed":
        values |= {"kind": "failure", "of": old.kind}
    return environment, msgspec.convert(values, Record)


def manifests(folder: Path) -> list[Path]:
    """Those that `merge` brought from other stores, then the store's own."""
    return [*sorted(folder.glob("records/manifest-*.json")), *folder.glob("manifest.json")]


def read_manifest(path: Path, quiet: bool) -> Iterator[Description]:
    try:
        manifest = msgspec.json.decode(path.read_bytes(), type=_Manifest)
        require_known_format(manifest.format, path, [1])
    except ValueError:
        raise GtbenchError(f"{path} is damaged. Restore it, or move it away: the records are kept") from None
    entries = dict(manifest.entries)
    # A store that lay over the shipped one left out the protocol that the shipped one described.
    if any(key[:2] == ("cell", "cpu") for key in entries):
        entries.setdefault(("protocol", "cpu"), _CPU)
    latest = ("protocol", entries.pop(("latest",), ""))
    for key, value in sorted(entries.items(), key=lambda entry: entry[0] == latest):
        try:
            yield _description(key, value)
        except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
            if not quiet:
                notice(f"ignoring the entry {list(key)} of {path}: {error}")


def tell_of_missing_base(protocol: ProtocolDescription, cells: Iterable[Cell], records: Records) -> None:
    """A store that lay over the first release's records holds only the fits that it added to a built-in cell."""
    flags = protocol.overrides
    if protocol.profile != "cpu" or flags != Overrides(trials=flags.trials, runs=flags.runs):
        return
    for cell in cells:
        if cell.format == 1 and is_numbered(cell.conditions.revision) and cell.dataset in _SHIPPED_DATASETS:
            first = cell.run_key(cell.config, 0) if cell.config else cell.cohort_keys([])[0]
            if first not in records:
                notice(
                    f"the results of {protocol.label} lack their first fits, such as those of {cell.label}. If they "
                    "added to the records that the first release shipped, get results/ from its commit a24a729, "
                    "and run: gtbench merge THAT_FOLDER"
                )
                return


_CPU = {
    "profile": "cpu",
    "description": "a few starting points and a few draws, at a capped width",
    "focus": "swapgt",
    "bounds": [
        "learning rate at least 0.005",
        "no such floor for Specformer and PolyFormer",
        "peak learning rate at least 0.003",
        "warm-up of at most 50 updates",
        "at most 4 graph layers",
        "one Transformer block",
        "at most 7 hop tokens",
        "at most 6 PageRank tokens of each kind",
        "dropout of 0.9 before the classifier cut to 0.5",
        "no dropout over eigenvalues",
    ],
}


def _description(key: tuple[str, ...], value: Any) -> Description:
    kind, name = key[0], key[1]
    if kind == "model":
        return msgspec.convert({**value, "name": name}, ModelDescription)
    if kind == "dataset":
        return _dataset(name, value)
    if kind == "study":
        return msgspec.convert({**value, "model": name, "name": key[2]}, StudyDescription)
    identity = _CPU_IDENTITY if name == "cpu" else digest(["format 1", name])
    if kind == "columns":
        return Columns(identity, tuple(_dataset(*entry) for entry in value.items()))
    if kind == "cell":
        return msgspec.convert({"protocol": identity, "cells": [{**cell, "format": 1} for cell in value]}, Cells)
    flags = {flag: value[flag] for flag in Overrides.__struct_fields__ if value.get(flag, "accuracy") != "accuracy"}
    return msgspec.convert({**value, "identity": identity, "label": name, "overrides": flags}, ProtocolDescription)


def _dataset(name: str, value: dict[str, Any]) -> DatasetDescription:
    extras = {"name": name, "revision": value["graph"] or "", "builtin": name in _BUILTIN_DATASETS}
    return msgspec.convert(value | extras, DatasetDescription)
