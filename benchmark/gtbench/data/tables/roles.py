"""Which file is which table, and which column plays which role."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from gtbench._messages import GtbenchError, notice
from gtbench._names import resolve
from gtbench.data.other_files import reading
from gtbench.data.tables.parquet import read_parquet
from gtbench.data.tables.table import Table
from gtbench.data.tables.text import IsHeader, read_text

# Each role's names, the surest first: with both `label` and `category`, the second is a feature.
_SYNONYMS = {
    "id": "id nodeid node vertexid vertex nid nodename userid name key index",
    "label": "label labels classlabel nodelabel class target y category",
    "split": "split fold partition subset set",
    "source": "source src from sourceid srcid fromid fromnodeid sourcenode fromnode node1 id1 nodeid1 start head u",
    "target": "target dst to dest destination tgt targetid dstid toid tonodeid targetnode tonode "
    "node2 id2 nodeid2 end tail v",
}
_LISTS = ("ignore", "categorical", "vectors")
_FILES = {
    "nodes": "nodes?|vertices",
    "features": "(node_?)?(features?|feats?|attributes)",
    "labels": "(node_?)?(labels?|classes|targets?)",
    "edges": "edges?|links|edge_?list|relationships|adj(acency)?(_?(list|matrix))?",
    "split": "splits?",
    "train": "train(ing)?(_?(ids?|idx|nodes))?",
    "val": "val(id|idation)?(_?(ids?|idx|nodes))?",
    "test": "test(ing)?(_?(ids?|idx|nodes))?",
}
_SUFFIX = r"\.((csv|tsv|txt)(\.gz)?|parquet|pq)"
# Neo4j's headers, such as `memberId:ID(Member)`.
_TYPED = re.compile(r".*:(ID|LABEL|START_ID|END_ID)(\(.*\))?")
_TYPED_ROLES = {"ID": "id", "LABEL": "label", "START_ID": "source", "END_ID": "target"}


@dataclass(frozen=True)
class Layout:
    folder: Path
    declared: dict[str, Any]  # the dataset's TOML file
    columns: dict[str, Any]

    @classmethod
    def of(cls, folder: Path, declared: dict[str, Any]) -> Layout:
        if declared.get("decimal", ".") not in (".", ","):
            raise GtbenchError(f'decimal must be "." or ",", not {declared["decimal"]!r}')
        columns = declared.get("columns", {}).items()
        return cls(
            folder, declared, {resolve(key, [*_SYNONYMS, *_LISTS], "key of [columns]"): one for key, one in columns}
        )

    def find(self, kind: str) -> Path | None:
        if kind in self.declared:
            return self.folder / self.declared[kind]
        found = self.named(f"({_FILES[kind]}){_SUFFIX}") or (self.named(r".+\.mtx") if kind == "edges" else [])
        if len(found) > 1:
            raise GtbenchError(f"{self.folder} has both {found[0].name} and {found[1].name}; keep one")
        return next(iter(found), None)

    def named(self, pattern: str) -> list[Path]:
        return sorted(path for path in self.folder.glob("*") if re.fullmatch(pattern, path.name, re.IGNORECASE))

    def lacks(self, kind: str) -> GtbenchError:
        return GtbenchError(f"{self.folder} has no {kind} table: {kind}.csv, .tsv or .txt, gzipped or not, or .parquet")

    def position(self, header: list[str], role: str) -> int | None:
        names = list(map(plain, header))
        if role in self.columns:
            choices = [plain(self.columns[role])]
        else:
            typed = [_TYPED_ROLES[match[1]] if (match := _TYPED.fullmatch(name)) else "" for name in header]
            if role in typed:
                return typed.index(role)
            # Beside x, y is a place, unless nothing else could be the label.
            is_place = {"x", "y", "category"} <= set(names)
            choices = [name for name in _SYNONYMS[role].split() if not (is_place and name == "y")]
        return next((names.index(name) for name in choices if name in names), None)

    def has(self, header: list[str], *roles: str) -> bool:
        return all(self.position(header, role) is not None for role in roles)

    def listed(self, key: str, header: list[str]) -> set[str]:
        names = self.columns.get(key, [])
        return {resolve(str(name), header, "column") for name in (names if isinstance(names, list) else [names])}


def with_folder_conventions(layout: Layout) -> Layout:
    """What SNAP's names or GraphLand's `info.yaml` say, as if a TOML file said it. A real one has the last word."""
    said: dict[str, Any] = {}
    columns: dict[str, Any] = {}
    if not any(map(layout.find, ("nodes", "features", "labels"))):
        labels = layout.named(rf".+[-_]labels{_SUFFIX}")
        stems = {path.name: path.name.partition(".")[0] for path in layout.named(f".+{_SUFFIX}") if path not in labels}
        if len(labels) == 1 and len(edges := [name for name in stems if labels[0].name.startswith(stems[name])]) == 1:
            said = {"labels": labels[0].name, "edges": edges[0]}
    if (path := layout.folder / "info.yaml").is_file() and "target_name" in (info := _yaml(path)):
        columns = {"label": info["target_name"], "categorical": info.get("categorical_features_names") or []}
    if (masks := layout.named(rf"split_masks_.+{_SUFFIX}")) and not layout.find("split"):
        said["split"] = masks[0].name
        if len(masks) > 1:
            notice(
                f"{layout.folder}: the split is that of {masks[0].name}. "
                'For another, set split = "FILE" in a dataset TOML file'
            )
    return Layout(layout.folder, said | layout.declared, columns | layout.columns)


def _yaml(path: Path) -> dict[str, Any]:
    with reading(path, "YAML"):
        return dict(yaml.safe_load(path.read_bytes()) or {})


def read_table(path: Path, is_header: IsHeader) -> Table:
    return read_parquet(path) if path.suffix.lower() in (".parquet", ".pq") else read_text(path, is_header)


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())
