"""From the nodes and edges tables to a graph."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from gtbench._messages import GtbenchError, notice
from gtbench._names import resolve
from gtbench.data.graph import TEST, TRAIN, UNLABELLED, UNUSED, VALIDATION, GraphData
from gtbench.data.limits import require_shape
from gtbench.data.tables.features import MISSING, encode_features, loosely
from gtbench.data.tables.text import Row, TextTable, read_table

# Each role's names, the surest first: with both `label` and `category`, the second is a feature.
_SYNONYMS = {
    "id": "id nodeid node vertexid vertex nid nodename userid name key index",
    "label": "label labels classlabel nodelabel class target y category",
    "split": "split fold partition subset set",
    "source": "source src from sourceid srcid fromid fromnodeid sourcenode fromnode node1 id1 nodeid1 start head u",
    "target": "target dst to dest destination tgt targetid dstid toid tonodeid targetnode tonode "
    "node2 id2 nodeid2 end tail v",
}
_PARTS = {
    "": UNUSED,
    "train": TRAIN,
    "training": TRAIN,
    "test": TEST,
    "testing": TEST,
    **dict.fromkeys(("val", "valid", "validation", "dev"), VALIDATION),
}
_FILES = {"nodes": "nodes?|vertices", "edges": "edges?|links|edge_?list"}


def read_tables(folder: Path, declared: dict[str, Any]) -> GraphData:
    """`declared` is the dataset's TOML file, which may name the files, the columns and the decimal mark."""
    names = {
        resolve(key, [*_SYNONYMS, "ignore"], "key of [columns]"): value
        for key, value in declared.get("columns", {}).items()
    }
    if declared.get("decimal", ".") not in (".", ","):
        raise GtbenchError(f'decimal must be "." or ",", not {declared["decimal"]!r}')
    paths = {kind: folder / declared[kind] if kind in declared else _find_file(folder, kind) for kind in _FILES}
    table = read_table(paths["nodes"], lambda cells: None not in _positions(cells, ("id", "label"), names))
    if not table.rows:
        raise GtbenchError(f"{table.path} has no nodes")
    if table.header is None:
        raise GtbenchError(
            f"{table.path} has no header with the columns {names.get('id', 'id')} and {names.get('label', 'label')}. "
            "Add one, or name yours under [columns] in a dataset TOML file"
        )
    id_at, label_at, split_at = _positions(table.header, ("id", "label", "split"), names)
    assert id_at is not None and label_at is not None
    if split_at is None and "split" in names:
        raise GtbenchError(f"{table.path} has no column {names['split']}")
    rows = _node_rows(table, id_at)
    lines, columns = [line for line, _ in rows], list(zip(*(cells for _, cells in rows), strict=True))
    ids, (labels, class_names) = columns[id_at], _labels(table, columns[label_at], lines)
    kept = _feature_columns(table, columns, {id_at, label_at, split_at}, names.get("ignore", []))
    features = encode_features(table, kept, lines, declared.get("decimal"))
    given = None if split_at is None else _given(table, columns[split_at], lines)
    edges = _edges(paths["edges"], {name: number for number, name in enumerate(ids)}, names, table.path)
    try:
        return GraphData.build(features, edges, labels, class_names=class_names, ids=ids, given=given)
    except GtbenchError as error:
        raise GtbenchError(f"{table.path}: {error}") from None


def _find_file(folder: Path, kind: str) -> Path:
    pattern = re.compile(rf"({_FILES[kind]})\.(csv|tsv|txt)(\.gz)?", re.IGNORECASE)
    found = sorted(path for path in folder.glob("*") if pattern.fullmatch(path.name))
    if len(found) > 1:
        raise GtbenchError(f"{folder} has both {found[0].name} and {found[1].name}; keep one")
    if not found:
        raise GtbenchError(f"{folder} has no {kind} table: {kind}.csv, .tsv or .txt, gzipped or not")
    return found[0]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())


def _positions(header: list[str], roles: tuple[str, ...], names: dict[str, Any]) -> list[int | None]:
    plain = list(map(_plain, header))
    wanted = ([_plain(names[role])] if role in names else _SYNONYMS[role].split() for role in roles)
    return [next((plain.index(name) for name in choices if name in plain), None) for choices in wanted]


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith(("#", "%", "//", "```"))


def _node_rows(table: TextTable, id_at: int) -> list[Row]:
    """Padded to one length and sorted by id, so that the file's order changes no result."""
    assert table.header is not None
    width, rows, seen = len(table.header), [], dict[str, int]()
    named = max(position for position, name in enumerate(table.header, start=1) if name)
    try:
        require_shape(len(table.rows), width)
    except GtbenchError as error:
        raise GtbenchError(f"{table.path}: {error}") from None
    for line, cells in table.rows:
        if _is_comment(cells) and (len(cells) != width or not any(cells[1:])):
            continue
        if any(cells[width:]):
            raise table.error(
                line, f"it has {len(cells)} values and the header {width}; quote any value that holds the separator"
            )
        if len(cells) < named:
            raise table.error(line, f"it has {len(cells)} of the header's {named} values; complete or remove that line")
        cells = cells[:width] + [""] * (width - len(cells))
        if not cells[id_at]:
            raise table.error(line, "the id is blank")
        if seen.setdefault(cells[id_at], line) != line:
            raise table.error(line, f"the id {cells[id_at]} is on line {seen[cells[id_at]]} already")
        if _plain(cells[id_at]) in ("total", "totals", "grandtotal") and line == table.rows[-1][0]:
            raise table.error(
                line, f"'{cells[id_at]}' looks like a row of totals, not a node; remove it, or move it up"
            )
        rows.append((line, cells))
    if not rows:
        raise GtbenchError(f"{table.path} has comments and no nodes")
    return sorted(rows, key=lambda row: row[1][id_at])


def _labels(table: TextTable, texts: tuple[str, ...], lines: list[int]) -> tuple[np.ndarray, list[str]]:
    names = sorted(set(texts) - {""})
    spellings: dict[str, str] = {}
    for name in sorted(names, key=Counter(texts).__getitem__, reverse=True):
        key = re.sub(r"^(\d+)\.0+$", r"\1", loosely(name))
        if spellings.setdefault(key, name) != name:
            raise table.error(
                lines[texts.index(name)], f"the label '{name}' is nearly '{spellings[key]}'; spell one class in one way"
            )
    for name in names:
        if name.casefold() in {*MISSING, "unknown", "-1"}:
            notice(f"{table.path}: '{name}' is read as a class. For an unlabelled node, leave the label blank")
    if lonely := [name for name, count in Counter(texts).items() if name and count == 1]:
        notice(f"{table.path}: the class {lonely[0]!r} has only one node. Is it misspelt?")
    if len(names) > max(20, sum(map(bool, texts)) // 2):
        raise GtbenchError(f"{table.path}: the labels have {len(names):,} different values, too many to be classes")
    numbers = {name: number for number, name in enumerate(names)}
    return np.array([numbers.get(text, UNLABELLED) for text in texts]), names


def _feature_columns(table: TextTable, columns: list[Any], taken: set[int | None], ignore: Any) -> dict[str, list[str]]:
    assert table.header is not None
    ignored = {
        resolve(str(name), table.header, "column") for name in (ignore if isinstance(ignore, list) else [ignore])
    }
    kept, seen = {}, set()
    for position, name in enumerate(table.header):
        if name and name.casefold() in seen:
            raise GtbenchError(f"{table.path} has two columns called {name}")
        seen.add(name.casefold())
        if not name or re.fullmatch(r"Unnamed: \d+", name):  # pandas and R write row numbers so
            if any(columns[position]):
                notice(f"{table.path}: ignoring column {position + 1}, which has no name")
        elif position not in taken and name not in ignored:
            kept[name] = list(columns[position])
    return kept


def _given(table: TextTable, texts: tuple[str, ...], lines: list[int]) -> np.ndarray | None:
    for text, line in zip(texts, lines, strict=True):
        if text.casefold() not in _PARTS:
            raise table.error(line, f"the split '{text}' is not train, val, test or blank")
    return np.array([[_PARTS[text.casefold()] for text in texts]]) if any(texts) else None


def _edges(path: Path, numbers: dict[str, int], names: dict[str, Any], nodes_path: Path) -> np.ndarray:
    def is_header(cells: list[str]) -> bool:
        positions = _positions(cells, ("source", "target"), names)
        return None not in positions and not all(cells[at] in numbers for at in positions if at is not None)

    table = read_table(path, is_header)
    if table.header is None and {"source", "target"} & set(names):
        raise GtbenchError(f"{path} has no header with the columns that the dataset's TOML file names")
    rows = [(line, cells) for line, cells in table.rows if not _is_comment(cells) or cells[0] in numbers]
    ends = [at or 0 for at in _positions(table.header, ("source", "target"), names)] if table.header else [0, 1]
    while not table.header and len(rows) > 1 and rows[0][0] <= 10 and not any(cell in numbers for cell in rows[0][1]):
        notice(
            f"{path}, line {rows[0][0]}: '{' '.join(rows.pop(0)[1])[:60]}' names no node, so it is taken for a heading"
        )
    if any(len(cells) > 2 and any(cell for at, cell in enumerate(cells) if at not in ends) for _, cells in rows):
        notice(f"{path}: only the source and the target are used; further columns, such as weights, are ignored")
    if not rows:
        raise GtbenchError(f"{path} has no edges")
    edges = np.empty((len(rows), 2), np.int64)
    for row, (line, cells) in enumerate(rows):
        for end, at in enumerate(ends):
            if at >= len(cells) or not cells[at]:
                raise table.error(line, "an edge needs a source and a target")
            if cells[at] not in numbers:
                raise table.error(line, f"{cells[at]} is not an id in {nodes_path.name}{_hint(cells[at], numbers)}")
            edges[row, end] = numbers[cells[at]]
    return edges


def _hint(unknown: str, ids: dict[str, int]) -> str:
    def loose(text: str) -> str:
        return re.sub(r"\.0+$", "", text.casefold()).lstrip("0")

    alike = next((name for name in ids if loose(name) == loose(unknown)), None)
    return f". Ids are text, so it is not {alike}" if alike else ""
