"""What a dataset that is given by its path is called. Nothing heavy is imported here."""

from pathlib import Path

from gtbench._files import builtin_names
from gtbench._names import find

NETWORKX_SUFFIXES = (".graphml", ".gexf", ".gml")
FILE_SUFFIXES = (".npz", ".mat", ".pt", *NETWORKX_SUFFIXES, ".toml")


def name_of_file(path: Path) -> str:
    """An exported copy of a built-in graph is another dataset, even under that graph's own name."""
    is_copy = path.suffix.lower() != ".toml" and find(path.stem, builtin_names()["datasets"])
    return f"{path.stem}_{path.suffix[1:].lower()}" if is_copy else path.stem
