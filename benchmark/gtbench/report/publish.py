"""Writes a store's report, and one for each earlier protocol that the store holds."""

from pathlib import Path

from gtbench._messages import notice
from gtbench.analysis.results import Results, load_results
from gtbench.protocol.selection import Selection
from gtbench.report.tables.formats import file_name
from gtbench.report.write import write_report
from gtbench.request import keep_scratch_out_of_git
from gtbench.store.lookup import is_earlier, namesakes
from gtbench.store.store import Store


def publish(results: Results, store: Store, folder: Path, selection: Selection | None = None) -> None:
    keep_scratch_out_of_git(folder)
    for repeat in dict.fromkeys(note for split in results.splits for note in results.repeats(split)):
        notice(repeat.removesuffix("."))
    names, own = [], store.protocols[results.protocol.identity]
    for protocol in namesakes(store, own.profile, own.overrides) if selection else store.protocols.values():
        if protocol.identity != own.identity and is_earlier(protocol):
            earlier = load_results(store, protocol, selection)
            if earlier.cells:
                names.append(name := f"{file_name(protocol.label)}-{protocol.identity[:8]}")
                write_report(earlier, folder / "earlier" / name)
                notice(
                    f"some results come from an earlier protocol of the profile {protocol.profile}, and cannot share "
                    f"a table with today's. Their report is in {folder / 'earlier' / name}"
                )
    write_report(results, folder, names)
