"""Errors and notices meant for the user."""

import sys


class GtbenchError(Exception):
    """Bad arguments or input. The message names the cause, so the command line shows no traceback."""


class DeviceError(GtbenchError):
    """It stops the command, and no record is kept: a failure would stand for every later machine too."""


def notice(message: str) -> None:
    print(f"note: {message}", file=sys.stderr)


def plural(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"
