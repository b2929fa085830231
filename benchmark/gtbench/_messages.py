"""Errors and notices meant for the user."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class GtbenchError(Exception):
    """Bad arguments or input. The message names the cause, so the command line shows no traceback."""


class DeviceError(GtbenchError):
    """It stops the command, and no record is kept: a failure would stand for every later machine too."""


_listeners: list[list[str]] = []


def notice(message: str, lasting: bool = True) -> None:
    """One that is not `lasting` tells of an event, and is not true a second time."""
    print(f"note: {message}", file=sys.stderr)
    for heard in _listeners if lasting else ():
        heard.append(message)


@contextmanager
def notices_heard() -> Iterator[list[str]]:
    _listeners.append([])
    try:
        yield _listeners[-1]
    finally:
        _listeners.pop()


def plural(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"
