"""Writes a store's report, unless the folder already holds what would be written."""

from pathlib import Path

import msgspec

from gtbench._files import digest
from gtbench._messages import notice, notices_heard
from gtbench.protocol.selection import Selection
from gtbench.report.stamps import Stamp, Summary, product_state, read_stamps, states_of, write_stamps
from gtbench.request import keep_scratch_out_of_git
from gtbench.store.descriptions import ProtocolDescription
from gtbench.store.migration import plan_files
from gtbench.store.staleness import edits_of
from gtbench.store.store import Store, record_files

_STAMPS = ".stamps"


def publish(
    store: Store, protocol: ProtocolDescription, folder: Path, selection: Selection, runs: int | None
) -> Summary:
    keep_scratch_out_of_git(folder)
    records = [path for one in store.folders for path in (*plan_files(one), *record_files(one))]
    asked = [protocol.identity, repr(selection), runs, edits_of(store.runs, selection.plugins)]
    # The count tells this command's view from that of another, which has added records meanwhile.
    inputs = digest([product_state(), states_of(records), len(store.runs), asked])
    if (stamp := read_stamps(folder / _STAMPS).get("report")) and stamp.contents(folder, inputs):
        for message in stamp.words[1:]:
            notice(message)
        return msgspec.json.decode(stamp.words[0], type=Summary)
    from gtbench.report.write import write_all  # seconds of imports

    with notices_heard() as heard:
        files, summary = write_all(store, protocol, folder, selection, runs)
    write_stamps(folder / _STAMPS, {"report": Stamp.of(inputs, files, [msgspec.json.encode(summary).decode(), *heard])})
    return summary
