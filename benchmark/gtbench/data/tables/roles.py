"""Which file is which table, and which column plays which role."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gtbench._messages import GtbenchError
from gtbench._names import resolve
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
    "edges": "edges?|links|edge_?list",
}


@dataclass(frozen=True)
class Layout:
    folder: Path
    declared: dict[str, Any]  # the dataset's TOML file
    columns: dict[str, Any]

    @classmethod
    def of(cls, folder: Path, declared: dict[str, Any]) -> "Layout":
        if declared.get("decimal", ".") not in (".", ","):
            raise GtbenchError(f'decimal must be "." or ",", not {declared["decimal"]!r}')
        columns = declared.get("columns", {}).items()
        return cls(
            folder, declared, {resolve(key, [*_SYNONYMS, *_LISTS], "key of [columns]"): one for key, one in columns}
        )

    def find(self, kind: str) -> Path | None:
        if kind in self.declared:
            return self.folder / self.declared[kind]
        pattern = re.compile(rf"({_FILES[kind]})\.((csv|tsv|txt)(\.gz)?|parquet|pq)", re.IGNORECASE)
        found = sorted(path for path in self.folder.glob("*") if pattern.fullmatch(path.name))
        if len(found) > 1:
            raise GtbenchError(f"{self.folder} has both {found[0].name} and {found[1].name}; keep one")
        return next(iter(found), None)

    def lacks(self, kind: str) -> GtbenchError:
        return GtbenchError(f"{self.folder} has no {kind} table: {kind}.csv, .tsv or .txt, gzipped or not, or .parquet")

    def position(self, header: list[str], role: str) -> int | None:
        names = list(map(plain, header))
        choices = [plain(self.columns[role])] if role in self.columns else _SYNONYMS[role].split()
        return next((names.index(name) for name in choices if name in names), None)

    def has(self, header: list[str], *roles: str) -> bool:
        return all(self.position(header, role) is not None for role in roles)

    def listed(self, key: str, header: list[str]) -> set[str]:
        names = self.columns.get(key, [])
        return {resolve(str(name), header, "column") for name in (names if isinstance(names, list) else [names])}


def read_table(path: Path, is_header: IsHeader) -> Table:
    return read_parquet(path) if path.suffix.lower() in (".parquet", ".pq") else read_text(path, is_header)


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())
