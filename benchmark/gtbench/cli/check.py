"""`check`: run the contract on one model, and say what to mend."""

from argparse import Namespace

from gtbench._messages import GtbenchError
from gtbench._names import file_and_class, find, resolve
from gtbench.cli.main import FAILED
from gtbench.model.registry import Registry, explain, folder_of
from gtbench.runner.checks import Checks
from gtbench.runner.process import prepare_process


def main(arguments: Namespace) -> int:
    registry = Registry.discover(arguments.plugins or ())
    if file_and_class(arguments.name):
        arguments.name = registry.add_typed(arguments.name)
    if not find(arguments.name, registry.entries) and (path := registry.broken_file_of(arguments.name)):
        raise GtbenchError(registry.broken[path])
    entry = registry.entries[resolve(arguments.name, registry.entries, "model")]
    if entry.lacking:
        raise GtbenchError(entry.lacking)
    prepare_process()
    problems: list[str] = []
    with entry.active() as model:
        for name, check in Checks(model, entry.revision).all().items():
            try:
                check()
                print(f"ok      {name}")
            except Exception as error:
                problem = explain(error, folder_of(model))
                notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
                print(f"FAILED  {name}: {'as above' if problem in problems else problem + notes}")
                problems.append(problem)
    return FAILED if problems else 0
