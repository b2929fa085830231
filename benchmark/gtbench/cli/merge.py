"""`merge`: add other people's records to a store."""

from argparse import Namespace

from gtbench._messages import notice, plural
from gtbench.protocol.profile import DEFAULT
from gtbench.request import Request
from gtbench.store.lookup import is_earlier
from gtbench.store.merge import merge
from gtbench.store.store import Store


def main(arguments: Namespace) -> int:
    paths = Request.from_arguments(arguments).paths
    before = paths.open_store(DEFAULT)
    merge(arguments.folders, before)
    after = paths.open_store(DEFAULT)
    print(f"Merged {plural(len(after.records) - len(before.records), 'new record')} into {after.home}.")
    for described in (after.index.models, after.index.datasets):
        for name in (name for name in described if len(described[name]) > 1):
            notice(f"several versions of {name} were made side by side. The tables show each, marked by its hash")
    for protocol in after.index.protocols.values():
        if models := _models(after, protocol.identity) - _models(before, protocol.identity):
            label = protocol.label + " (an earlier protocol)" * is_earlier(protocol)
            print(f"New under {label}: {', '.join(sorted(models))}.")
    return 0


def _models(store: Store, protocol: str) -> set[str]:
    return {one.model.name for one in store.index.listed(protocol)}
