"""Tune, train and report: the same as the installed `gtbench` command."""

import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    if find_spec("gtbench") is None:
        checkout = Path(__file__).resolve().parent
        sys.exit(f'gtbench is not installed. Run:\n  "{sys.executable}" -m pip install -e "{checkout}"')
    from gtbench.cli.main import main

    sys.exit(main())
