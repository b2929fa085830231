"""The manifest: what the report must know of each model, dataset and study, and which records are current."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gtbench._files import write_text
from gtbench._messages import GtbenchError
from gtbench.records.cell import FORMAT, Cell
from gtbench.records.store import Store, require_known_format

Key = tuple[str, ...]


@dataclass
class Manifest:
    """Entries by key, one a line on disk so that it diffs well. The keys are:

    ("model", name), ("dataset", name), ("study", model, name), ("protocol", label), ("columns", label), ("latest",)
    and ("cell", label, model, dataset, split, study), which holds a list: a study has a cell for each variant.
    """

    entries: dict[Key, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, folders: list[Path]) -> "Manifest":
        manifest = cls()
        for path in (folder / "manifest.json" for folder in folders):
            if path.exists():
                try:
                    content = json.loads(path.read_bytes())
                    require_known_format(content["format"], path)
                    manifest.entries.update({tuple(key): value for key, value in content["entries"]})
                except (ValueError, KeyError, TypeError):
                    raise GtbenchError(
                        f"{path} is damaged. Delete it and run the same commands again: the records are kept"
                    ) from None
        return manifest

    def save_into(self, store: Store) -> None:
        """Merge into the store's own manifest, leaving out what the folders beneath it already say."""
        with store.locked():
            beneath, own = Manifest.read(store.folders[:-1]).entries, Manifest.read([store.home]).entries
            merged = {**own, **_json_copy(self.entries)}
            merged = {key: value for key, value in merged.items() if beneath.get(key) != value}
            if merged != own:
                lines = ",\n".join(json.dumps([key, merged[key]], ensure_ascii=False) for key in sorted(merged))
                write_text(store.home / "manifest.json", f'{{"format": {FORMAT}, "entries": [\n{lines}\n]}}\n')

    def named(self, kind: str) -> dict[str, Any]:
        return {key[-1]: value for key, value in self.entries.items() if key[0] == kind}

    def cells(self, protocol: str) -> list[Cell]:
        """The protocol's cells, less those made by an earlier version of their model or graph."""
        models, datasets = self.named("model"), self.named("dataset")
        listed = [value for key, value in sorted(self.entries.items()) if key[:2] == ("cell", protocol)]
        return [
            cell
            for cell in (Cell.from_json(values) for group in listed for values in group)
            if cell.conditions.revision == models[cell.model]["revision"]
            and cell.conditions.graph == datasets[cell.dataset]["graph"]
        ]


def _json_copy(entries: dict[Key, Any]) -> dict[Key, Any]:
    """The entries as they will read back: tuples become lists."""
    return dict(zip(entries, json.loads(json.dumps(list(entries.values()))), strict=True))
