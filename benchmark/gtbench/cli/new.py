"""`new`: write a small working model."""

import re
from argparse import Namespace
from pathlib import Path
from string import Template

from gtbench._files import builtin_names, write_text
from gtbench._messages import GtbenchError
from gtbench._names import find


def main(arguments: Namespace) -> int:
    name = arguments.name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        raise GtbenchError(f"'{name}' cannot name a file and a class: use letters, digits, - and _, after a letter")
    if clash := find(name, builtin_names()["models"] + builtin_names()["reserved"]):
        raise GtbenchError(f"the model name '{name}' is taken by '{clash}'; choose another")
    if clash := find(name, [path.stem for path in Path("models").glob("*")]):
        raise GtbenchError(f"models/{clash}.py exists already, and is left as it is")
    words = "".join(word[:1].upper() + word[1:] for word in re.split("[-_]", name))
    template = Template(Path(__file__).with_name("model.template").read_text(encoding="utf-8"))
    path = Path("models", f"{name}.py")
    write_text(path, template.substitute(name=name, Name=f"{words}Model"))
    print(
        f"Wrote {path}. Edit it, then:\n"
        f"  gtbench check {name}\n"
        f"  gtbench --models {name} core --profile quick   # a first look\n"
        f"  gtbench --models {name}   # on the real graphs, beside the recorded baselines"
    )
    return 0
