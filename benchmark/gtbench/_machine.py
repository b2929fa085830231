"""The cores and memory at hand, and the allocator's settings."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil

from gtbench._messages import GtbenchError

GIGABYTE = 2**30
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def total_memory() -> int:
    """Bytes of memory, or the container's limit if that is lower."""
    limits = [psutil.virtual_memory().total]
    for path in map(Path, _CONTAINER_LIMITS):
        if path.is_file() and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits)


def require_memory(size: float, purpose: str) -> None:
    """Refuse what cannot fit before the system kills the worker for trying."""
    if size > total_memory():
        raise GtbenchError(
            f"{purpose} needs about {size / GIGABYTE:,.1f} GB of memory, "
            f"and this machine has {total_memory() / GIGABYTE:,.1f} GB"
        )


@contextmanager
def without_collection() -> Iterator[None]:
    """While many lasting objects are made, which Python's collector would otherwise search again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def keep_freed_memory() -> None:
    """glibc maps every large tensor afresh, and the page faults cost more than the arithmetic."""
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        # Up to 2.34 it refuses more than 32 MB. The second option alone would freeze the first at its small default.
        if any(set_option(_M_MMAP_THRESHOLD, size) for size in (GIGABYTE, 32 * 2**20)):
            set_option(_M_TRIM_THRESHOLD, GIGABYTE)


def release_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@cache
def describe_machine() -> str:
    """The processor and core count: enough to tell which times can be compared, without a host name."""
    processor = platform.processor() or platform.machine()
    if (table := Path("/proc/cpuinfo")).is_file():
        names = [line.partition(":")[2] for line in table.read_text().splitlines() if line.startswith("model name")]
        processor = names[0].strip() if names else processor
    return f"{processor}, {psutil.cpu_count()} cores"
