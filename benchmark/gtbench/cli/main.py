"""The entry point: runs a command, and turns what goes wrong into one message and an exit status."""

import io
import os
import sys
from importlib import import_module

from gtbench._messages import GtbenchError
from gtbench.cli.arguments import parse

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console without ± must not end a long run
    try:
        parsed = parse(sys.argv[1:] if arguments is None else arguments)
        return import_module(f"gtbench.cli.{parsed.command}").main(parsed)
    except GtbenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("\nInterrupted. Finished work is kept, and the same command goes on from there.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        print(f"error: {error.strerror or error}{place}. Finished work is kept.", file=sys.stderr)
        return FAILED
