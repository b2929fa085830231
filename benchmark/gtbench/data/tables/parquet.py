"""A Parquet file as a table of text, so that it follows the same rules as any other."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from gtbench._messages import GtbenchError
from gtbench.data import limits
from gtbench.data.tables.table import Table


def read_parquet(path: Path) -> Table:
    try:
        with parquet.ParquetFile(path) as file:
            groups, count = map(file.metadata.row_group, range(file.num_row_groups)), file.metadata.num_rows
            # A column of one value takes almost no room in the file, so cells count too.
            sizes = [
                (group.total_byte_size, *(group.column(at).num_values for at in range(group.num_columns)))
                for group in groups
            ]
            limits.require_bytes(max(sum(size[0] for size in sizes), 4 * sum(sum(size[1:]) for size in sizes)))
            content = file.read()
        # pandas keeps an index of consecutive numbers as its ends alone, and one that has no name under that below.
        for index in (content.schema.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(index, dict) and index["name"] and len(numbers := _range_of(index)) == count:
                content = content.append_column(str(index["name"]), pa.array(numbers))
        header = ["" if name.startswith("__index_level_") else name.strip() for name in content.column_names]
        cells = pa.concat_arrays([_as_text(column.combine_chunks()) for column in content.columns])
    except (GtbenchError, pa.ArrowException, OSError) as error:
        raise GtbenchError(f"{path} cannot be read: {error}") from None
    rows = np.arange(count)
    return Table(path, "", cells, rows, np.full(count, len(header)), rows + 1, header, stride=count)


def _range_of(index: dict[str, int]) -> range:
    return range(index["start"], index["stop"], index["step"])


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    try:
        if isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
            joined = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
            texts = pc.binary_join_element_wise("[", joined, "]", "")
        else:
            texts = column.cast(pa.string())
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:  # such as a struct, which is then free text like any other
        texts = pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.string())
    return pc.utf8_normalize(pc.utf8_trim_whitespace(texts.fill_null("")), "NFC")
