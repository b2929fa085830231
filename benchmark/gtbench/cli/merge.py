"""`merge`: add other people's records to a store."""

from argparse import Namespace

from gtbench._messages import notice, plural
from gtbench.protocol.profile import DEFAULT
from gtbench.protocol.selection import Selection
from gtbench.request import Request
from gtbench.store.descriptions import ProtocolDescription
from gtbench.store.lookup import is_earlier, selected
from gtbench.store.merge import merge
from gtbench.store.store import Store


def main(arguments: Namespace) -> int:
    before = Request.from_arguments(arguments).paths.open_store(DEFAULT)
    after = merge(arguments.folders, before)
    print(f"Merged {plural(len(_runs_of(after) - _runs_of(before)), 'new run')} into {after.home}.")
    for described in (after.models, after.datasets):
        for name in (name for name in described if len(described[name]) > 1):
            notice(f"several versions of {name} are recorded. Yours keeps its name, and the others get their hash")
    for protocol in after.protocols.values():
        if models := _models(after, protocol) - _models(before, protocol):
            label = protocol.label + (" (an earlier protocol)" if is_earlier(protocol) else "")
            print(f"New under {label}: {', '.join(sorted(models))}.")
    return 0


def _models(store: Store, protocol: ProtocolDescription) -> set[str]:
    return {one.cell.model.name for one in selected(store, protocol, Selection())}


def _runs_of(store: Store) -> set[object]:
    return {(run.cell.place, run.cell.variant, run.fit.key) for run in store.runs}
