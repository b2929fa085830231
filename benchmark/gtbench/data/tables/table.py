"""A table of text cells, held in one array so that whole columns are worked on at once."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gtbench._messages import GtbenchError, errors_about
from gtbench.data.limits import require_shape

_SPREADSHEET_ERROR = r"^#(N/A|NAME\?|[A-Z/0]+!)$"


@dataclass
class Table:
    path: Path
    separator: str  # empty where the source is not text
    cells: pa.StringArray
    starts: np.ndarray  # of each row, among the cells
    lengths: np.ndarray
    lines: np.ndarray  # each row's number in the file
    header: list[str] | None = None
    stride: int = 1  # from one of a row's cells to the next

    @classmethod
    def of_columns(cls, path: Path, columns: dict[str, list[str]]) -> Table:
        cells = pa.array([cell for column in columns.values() for cell in column], pa.string())
        rows = np.arange(len(cells) // len(columns))
        return cls(path, "", cells, rows, np.full(len(rows), len(columns)), rows + 1, list(columns), len(rows))

    def __len__(self) -> int:
        return len(self.starts)

    def rows(self, chosen: Any) -> Table:
        return replace(self, starts=self.starts[chosen], lengths=self.lengths[chosen], lines=self.lines[chosen])

    def row(self, index: int) -> list[str]:
        return self.cells.take(self.starts[index] + self.stride * np.arange(self.lengths[index])).to_pylist()

    def column(self, position: int) -> pa.StringArray:
        """Blank in a row that ends before it."""
        places = pa.array(self.starts + position * self.stride, mask=self.lengths <= position)
        return self.cells.take(places).fill_null("")

    def entries(self) -> tuple[np.ndarray, np.ndarray, pa.StringArray]:
        """Each cell that is not blank: its row, its position and its text."""
        rows = np.repeat(np.arange(len(self)), self.lengths)
        positions = np.arange(len(rows)) - np.repeat(np.cumsum(self.lengths) - self.lengths, self.lengths)
        texts = self.cells.take(self.starts[rows] + self.stride * positions)
        filled = flags(pc.not_equal(texts, ""))
        return rows[filled], positions[filled], texts.filter(filled)

    def filled_from(self, position: int) -> np.ndarray:
        """Whether each row has text there, or further right."""
        filled, longer = np.zeros(len(self), bool), np.flatnonzero(self.lengths > position)
        while len(longer):
            filled[longer] = flags(pc.not_equal(self.rows(longer).column(position), ""))
            position += 1
            longer = longer[~filled[longer] & (self.lengths[longer] > position)]
        return filled

    def is_comment(self) -> np.ndarray:
        first = self.column(0)
        return matches(first, "^(#|%|//|```)") & ~matches(first, _SPREADSHEET_ERROR) & bool(self.separator)

    def require_size(self) -> None:
        with errors_about(self.path):
            require_shape(len(self), len(self.header or ()))

    def place(self, row: int) -> str:
        return f"{'line' if self.separator else 'row'} {self.lines[row]}"

    def first(self, rows: np.ndarray) -> int:
        """Of the flagged rows, the one that comes first in the file."""
        flagged = np.flatnonzero(rows)
        return int(flagged[self.lines[flagged].argmin()])

    def error(self, row: int, cause: str) -> GtbenchError:
        return GtbenchError(f"{self.path}, {self.place(row)}: {cause}")


def flags(booleans: pa.Array) -> np.ndarray:
    return booleans.to_numpy(zero_copy_only=False)


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(texts, pattern))


def distinct(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The values in order of first use, and each row's number among them."""
    encoded = texts.dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy().astype(np.min_scalar_type(len(encoded.dictionary)))
