"""The entry point: runs a command, and turns what goes wrong into one message and an exit status."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from bdb import BdbQuit
from importlib import import_module

from gtbench._messages import DeviceError, GtbenchError
from gtbench.cli.arguments import parse

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def _interrupt(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # `timeout` sends a second, which would break off the clean-up
    raise KeyboardInterrupt


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console without ± must not end a long run
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _interrupt)  # as a batch system or a container stops a job
    if arguments is None:  # the process is the command's own, and most of what it makes lasts until its end
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    try:
        parsed = parse(sys.argv[1:] if arguments is None else arguments)
        return import_module(f"gtbench.cli.{parsed.command}").main(parsed)
    except GtbenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return FAILED if isinstance(error, DeviceError) else BAD_INPUT
    except KeyboardInterrupt, BdbQuit:
        print("\nInterrupted. Finished work is kept, and the same command goes on from there.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        print(f"error: {error.strerror or error}{place}. Finished work is kept.", file=sys.stderr)
        return FAILED
