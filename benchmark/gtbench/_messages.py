"""Errors and notices meant for the user."""

import sys
import traceback
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager

_MOST_PROBLEMS = 20


class GtbenchError(Exception):
    """Bad arguments or input. The message names the cause, so the command line shows no traceback."""

    def __str__(self) -> str:
        if len(self.args) < 2:
            return super().__str__()
        more = [f"and {len(self.args) - _MOST_PROBLEMS:,} more"] if len(self.args) > _MOST_PROBLEMS else []
        return "\n  ".join([f"{len(self.args):,} problems:", *self.args[:_MOST_PROBLEMS], *more])


class DeviceError(GtbenchError):
    """It stops the command, and no record is kept: a failure would stand for every later machine too."""


def raise_if_debugger_quit(error: BaseException) -> None:
    """That is no fault of a model. At a `breakpoint()`, pdb quits as a model that exits would."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, BdbQuit) or (isinstance(error, SystemExit) and frames[-1].f_globals.get("__name__") == "pdb"):
        raise BdbQuit from None


@contextmanager
def errors_about(subject: object) -> Iterator[None]:
    """An error of the block begins with the file or the name that it is about."""
    try:
        yield
    except GtbenchError as error:
        raise GtbenchError(f"{subject}: {error}") from None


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


class Problems:
    """Gathers the errors of steps that do not depend on each other, so that one attempt tells them all."""

    def __init__(self) -> None:
        self.found: list[str] = []

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except GtbenchError as error:
            self.found += error.args

    def require_none(self) -> None:
        if self.found:
            raise GtbenchError(*self.found)


def plural(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"
