"""`--sweep`: a study of one field from the tuned configuration, for each selected model that has the field."""

from collections.abc import Mapping, Sequence
from typing import Any

from gtbench._messages import GtbenchError, errors_about
from gtbench._names import find, resolve
from gtbench.model.config import settings_of, typed_value
from gtbench.model.model import Model
from gtbench.model.study import Study
from gtbench.protocol.protocol import Protocol


def sweep_studies(
    sweeps: Mapping[str, Sequence[Any]], protocol: Protocol, models: Mapping[str, type[Model]]
) -> list[tuple[str, Study]]:
    configs, studies = {name: type(model.starts[0]) for name, model in models.items()}, []
    for typed, texts in sweeps.items():
        field = resolve(typed, [field for config in configs.values() for field in settings_of(config)], "field")
        if find(field, protocol.overrides.set):
            raise GtbenchError(f"{field} cannot be both swept and set")
        for name in (name for name, config in configs.items() if field in settings_of(config)):
            with errors_about(name):
                values = list(dict.fromkeys(typed_value(configs[name], field, text) for text in texts))
            if len(values) < 2:
                raise GtbenchError(f"a sweep needs two different values or more: {field}=V1,V2,…")
            title = f"Sensitivity to {field}"
            studies.append((name, Study.over(f"sweep_{field}", field, values, title=title, base="tuned")))
    return studies
