"""The commands and their flags. Nothing heavy is imported here, so that `--help` is instant."""

import argparse
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

from gtbench._messages import GtbenchError
from gtbench._names import resolve

_MANY: dict[str, Any] = {"nargs": "+", "action": "extend"}
_FLAGS: dict[str, dict[str, Any]] = {
    "--profile": {"metavar": "quick|cpu|next|paper", "help": "the cells and budgets (default: cpu)"},
    "--models": {
        **_MANY,
        "metavar": "NAME",
        "help": "names, core, or FILE.py:Class (default: the profile's, and your own)",
    },
    "--datasets": {**_MANY, "metavar": "NAME_OR_PATH", "help": "names, or paths to your own graphs"},
    "--splits": {**_MANY, "metavar": "KIND", "help": "dense, sparse, given, or a label rate: 5-shot, 10-10-80"},
    "--trials": {"type": int, "metavar": "N", "help": "trials of each search; 0 takes the default configuration"},
    "--runs": {"type": int, "metavar": "N", "help": "scored runs a cell"},
    "--fixed-split": {"action": "store_true", "help": "one split for all runs"},
    "--set": {**_MANY, "metavar": "FIELD=VALUE", "help": "fix a field in every selected model that has it"},
    "--metric": {
        "metavar": "NAME",
        "help": "accuracy, macro_f1, roc_auc or average_precision (default: the dataset's)",
    },
    "--studies": {**_MANY, "metavar": "NAME", "help": "study names, or none (default: the profile's)"},
    "--sweep": {**_MANY, "metavar": "FIELD=V1,V2", "help": "vary one field of the tuned configuration"},
    "--perturb": {
        **_MANY,
        "metavar": "KIND=V1,V2",
        "help": "score the tuned models under drop_edges, add_edges, feature_noise or label_noise",
    },
    "--budget": {"metavar": "TIME", "help": "such as 5m: cheap and strong models first, and no work after that long"},
    "--plugin": {**_MANY, "metavar": "FILE", "dest": "plugins", "help": "load models from these files too"},
    "--jobs": {"type": int, "metavar": "N", "help": "local workers (default: as the machine allows); 0 to debug"},
    "--device": {**_MANY, "metavar": "DEVICE", "help": "auto, cpu, cuda or cuda:N; each GPU gets a worker"},
    "--scheduler": {"metavar": "ADDRESS", "help": "run on this Dask scheduler's workers"},
    "--timeout": {
        "type": int,
        "metavar": "SECONDS",
        "help": "a fit fails if an epoch takes longer (default: 600 or more)",
    },
    "--results": {"type": Path, "metavar": "DIR", "help": "the only store to read and write"},
    "--reports": {"type": Path, "metavar": "DIR", "help": "where the reports go"},
    "--retry-failed": {"action": "store_true", "help": "train failed trials and runs again, with the same seeds"},
    "--dry-run": {"action": "store_true", "help": "print what is missing and a time estimate, and train nothing"},
    "--fast-only": {"action": "store_true", "help": "skip the plain forms, and take every model by default"},
    "--run": {"type": int, "metavar": "N", "help": "which run of each cell (default: 0)"},
    "--model": {"required": True, "metavar": "NAME", "help": "the model that labels, or best"},
    "--dataset": {"required": True, "metavar": "NAME_OR_PATH", "help": "a name, or a path to your own graph"},
    "--out": {"required": True, "type": Path, "metavar": "FILE", "help": "the file to write"},
    "--split": {"required": True, "metavar": "KIND", "help": "dense, sparse, given, or a label rate: 5-shot, 10-10-80"},
    "--against": {"metavar": "NAME", "help": "mark this row, and star each cell that differs from it"},
    "--show": {"default": "tuned", "metavar": "default|tuned|ensemble", "help": "each run's result (default: tuned)"},
    "--score": {"metavar": "METRIC", "help": "another metric of the same runs, or log_loss or calibration_error"},
    "--name": {"required": True, "metavar": "NAME", "help": "of the row"},
    "--methods": {"type": Path, "metavar": "FILE", "help": "write a methods paragraph too, as LaTeX"},
    "--nodes": {"default": "unlabelled", "metavar": "unlabelled|test|all", "help": "default: unlabelled"},
    "--save": {"type": Path, "metavar": "FILE", "help": "write the trained model too"},
    "--load": {"type": Path, "metavar": "FILE", "help": "take a saved model, and train nothing"},
}
# Where a command takes a flag in another way.
_OWN_FLAGS: dict[tuple[str, str], dict[str, Any]] = {
    ("predict", "--out"): {"required": False, "help": "the CSV file to write"},
    ("predict", "--split"): {"required": False, "dest": "splits", "action": "append"},
    ("table", "--models"): {"help": "the rows, in order (default: all)"},
    ("table", "--datasets"): {"help": "the columns, in order (default: all)"},
    ("table", "--out"): {"help": "a .tex, .md or .csv file"},
    ("export", "--runs"): {"help": "how many splits (default: 10)"},
    ("export", "--out"): {"help": "an .npz file"},
    ("compare", "--datasets"): {"help": "default: all on which both are recorded"},
    ("compare", "--split"): {"required": False},
    ("compare", "--out"): {"required": False, "help": "a .csv file; the LaTeX and the figure go beside it"},
    ("cite", "--models"): {"help": "default: the profile's"},
    ("cite", "--out"): {"help": "a .bib file"},
}
_POSITIONAL: dict[str, dict[str, dict[str, Any]]] = {
    "new": {"name": {"metavar": "NAME", "help": "the model's name"}},
    "check": {"name": {"metavar": "NAME", "help": "the model's name, or FILE.py:Class"}},
    "merge": {"folders": {"nargs": "+", "type": Path, "metavar": "DIR", "help": "folders of results"}},
    "score": {"file": {"type": Path, "metavar": "FILE.npz", "help": "with `probabilities`: runs × nodes × classes"}},
    "compare": {"first": {"metavar": "A", "help": "a model"}, "second": {"metavar": "B", "help": "another"}},
}
_PROTOCOL = ["--profile", "--trials", "--runs", "--fixed-split", "--set", "--metric"]
_SELECTION = ["--models", "--datasets", "--splits", "--studies", "--plugin"]
_WORKERS = ["--jobs", "--device", "--scheduler", "--timeout"]
COMMANDS = {
    "run": (
        "tune and train whatever is missing, then write the reports",
        [
            *(*_SELECTION, "--sweep", "--perturb", *_PROTOCOL, *_WORKERS, "--budget"),
            *("--results", "--reports", "--retry-failed", "--dry-run"),
        ],
    ),
    "report": ("rebuild the reports from the records alone", [*_SELECTION, *_PROTOCOL, "--results", "--reports"]),
    "table": (
        "write one table for a paper, from the records",
        [
            *("--models", "--datasets", "--split", "--against", "--show", "--score", "--out"),
            *("--plugin", *_PROTOCOL, "--results"),
        ],
    ),
    "compare": (
        "show where one model beats another: by degree, local homophily and class",
        ["--datasets", "--split", "--out", "--plugin", *_PROTOCOL, *_WORKERS, "--results"],
    ),
    "score": (
        "add predictions that were made elsewhere, as a row",
        ["--name", "--dataset", "--split", *_PROTOCOL, "--results", "--reports"],
    ),
    "cite": (
        "write BibTeX for models and graphs, and a methods paragraph",
        ["--models", "--datasets", "--splits", "--out", "--methods", "--plugin", *_PROTOCOL, "--results"],
    ),
    "list": ("list the models, datasets, studies and profiles", ["--plugin"]),
    "new": ("write a small working model to models/NAME.py", []),
    "check": ("run the contract's checks on one model", ["--plugin"]),
    "verify": (
        "retrain recorded runs and compare; by default, each model's cheapest",
        [*_SELECTION, *_PROTOCOL, *_WORKERS, "--results", "--run"],
    ),
    "predict": (
        "label a graph's nodes, and save or load the model",
        [
            *("--model", "--dataset", "--out", "--nodes", "--split", "--run", "--save", "--load"),
            *("--plugin", *_PROTOCOL, *_WORKERS, "--results", "--retry-failed"),
        ],
    ),
    "export": ("write a graph with its runs' splits", ["--dataset", "--split", "--out", "--runs"]),
    "merge": ("add other stores' records to this one", ["--results"]),
    "speed": (
        "time the fast paths against the plain ones",
        ["--models", "--datasets", "--splits", "--profile", "--set", "--fast-only", "--reports"],
    ),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise GtbenchError(f"{message}. See {self.prog} --help")


def parse(arguments: list[str]) -> argparse.Namespace:
    named = bool(arguments) and not arguments[0].startswith("-")
    command = resolve(arguments[0], COMMANDS, "command") if named else "run"
    description, flags = COMMANDS[command]
    listing = "\n".join(f"  {name:9}{text}" for name, (text, _) in COMMANDS.items())
    parser = _Parser(
        prog=f"gtbench {command}" if named else "gtbench",
        allow_abbrev=False,
        usage=None if named else "gtbench [COMMAND] [options]",
        description=description if named else f"commands (run is the default; each has its own --help):\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    for name, options in _POSITIONAL.get(command, {}).items():
        parser.add_argument(name, **options)
    for flag in flags:
        parser.add_argument(flag, **_FLAGS[flag] | _OWN_FLAGS.get((command, flag), {}))
    parsed, unknown = parser.parse_known_args(arguments[named:], argparse.Namespace(command=command))
    if unknown:
        nearest = get_close_matches(unknown[0].partition("=")[0], flags, n=1)
        parser.error(f"{command} does not take {unknown[0]}" + "".join(f"; did you mean {flag}" for flag in nearest))
    if getattr(parsed, "set", None):
        parsed.set = _assignments(parsed.set, "--set")
    for name in ("sweep", "perturb"):
        if typed := getattr(parsed, name, None):
            lists = _assignments(" ".join(typed).replace(", ", ",").split(), f"--{name}")
            setattr(parsed, name, {key: list(filter(None, values.split(","))) for key, values in lists.items()})
    return parsed


def _assignments(texts: list[str], flag: str) -> dict[str, str]:
    if malformed := [text for text in texts if "=" not in text]:
        raise GtbenchError(f"{flag} takes {_FLAGS[flag]['metavar']}, not '{malformed[0]}'")
    pairs = [text.split("=", 1) for text in texts]
    if flag != "--set" and len(dict(pairs)) < len(pairs):
        raise GtbenchError(f"{flag} names one thing twice; give all its values together, as {_FLAGS[flag]['metavar']}")
    return dict(pairs)
