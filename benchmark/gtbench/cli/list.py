"""`list`: the models, datasets, studies and profiles."""

from argparse import Namespace

from tabulate import tabulate

from gtbench._messages import notice
from gtbench.data.catalog import registered_datasets
from gtbench.model.config import settings_of
from gtbench.model.registry import Registry
from gtbench.protocol.profile import load_profile, profile_names


def main(arguments: Namespace) -> int:
    registry = Registry.discover(arguments.plugins or ())
    for reason in registry.broken.values():
        notice(reason)
    models, studies = [], []
    for name, entry in registry.entries.items():
        model = entry.model
        models.append([name, entry.display, model.family, " ".join(settings_of(type(model.starts[0])))])
        studies += [[study.name, name, "; ".join(study.variants)] for study in model.studies]
    datasets = []
    for name, dataset in registered_datasets().items():
        shape = dataset.declared.get("shape", {})
        sizes = [shape.get(key, "") for key in ("nodes", "edges", "features", "classes")]
        given = ", given split" if "official" in dataset.declared else ""
        datasets.append(
            [
                name,
                dataset.declared.get("display", name),
                *sizes,
                dataset.declared.get("metric", "accuracy" if dataset.builtin else "its classes") + given,
            ]
        )
    for rows, header in (
        (models, ["Model", "Shown as", "Family", "Fields for --set"]),
        (datasets, ["Dataset", "Shown as", "Nodes", "Edges", "Features", "Classes", "Scored by"]),
        (studies, ["Study", "Model", "Variants"]),
        ([[name, load_profile(name).description] for name in profile_names()], ["Profile", "For"]),
    ):
        texts = [list(map(str, row)) for row in rows]
        print(tabulate(texts, header, maxcolwidths=64, disable_numparse=True), end="\n\n")
    return 0
