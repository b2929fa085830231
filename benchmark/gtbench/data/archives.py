"""Reading any `.npz` file whole, without pickle, so that damage cannot pass for an array."""

import io
import math
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from gtbench._messages import GtbenchError


class DamagedError(Exception):
    pass


def read_arrays(path: Path, require_size: Callable[[int], None] = lambda size: None) -> dict[str, Any]:
    """By name. An array of pickled objects is None."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                require_size(sum(member.file_size for member in members))
                # A damaged length of a comment or an extra field makes zipfile overlook the members after it.
                if any(member.comment for member in members):
                    raise zipfile.BadZipFile
                return {
                    member.filename.removesuffix(".npy"): _array_in(archive, member)
                    for member in members
                    if archive.open(member) and member.filename.endswith(".npy")
                }
        except GtbenchError, MemoryError:
            raise
        except Exception as error:  # zipfile and NumPy have a dozen kinds for damage
            raise DamagedError from error


def _array_in(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray | None:
    """zipfile checks a member's sum only at its end, and a damaged header would have NumPy stop before that."""
    with archive.open(member) as stream:
        start = io.BytesIO(stream.read(2**16))
    read_header = npy.read_array_header_1_0 if npy.read_magic(start) == (1, 0) else npy.read_array_header_2_0
    shape, _, kind = read_header(start)
    if kind.hasobject:
        return None
    if start.tell() + math.prod(shape) * kind.itemsize != member.file_size:
        raise zipfile.BadZipFile
    with archive.open(member) as stream:
        return npy.read_array(stream, allow_pickle=False)
