"""A plain torch module as a model. Its constructor's arguments are recognised by their usual names."""

import copy
import inspect
import re
import sys
import types
from contextlib import suppress
from dataclasses import make_dataclass
from functools import reduce
from operator import or_
from typing import Any, ClassVar

from torch import Tensor, nn

from gtbench._messages import GtbenchError
from gtbench._names import resolve
from gtbench.model.config import Config, Setting, depth, rate, setting, settings_of, width
from gtbench.model.model import Model, signature_of
from gtbench.nn.graph import Graph

_COUNT, _SIZE = "(n|num|nb)?", "(channels?|dims?|size|feats?|features?|units?)"
# Without underscores, in lower case.
_USUAL_NAMES = {
    "num_features": f"{_COUNT}(in|input)s?{_SIZE}?|(d|dim|c)(in|input)|{_COUNT}(node)?feat(ure)?s?(dim|size)?",
    "num_classes": f"{_COUNT}(out|output)s?{_SIZE}?|(d|dim|c)(out|output)|{_COUNT}(class(es)?|labels)|classnum",
    "num_nodes": "(n|num)nodes",
    "width": f"{_COUNT}(hidden|hid|emb|embed|embedding){_SIZE}?|h{_SIZE}|(d|dim|c)(h|hid|hidden|model)|width|channels",
    "depth": f"{_COUNT}(conv|gnn|hidden)?layers?|layernum|(n|num)convs|depth",
    "dropout": "p?drop(out)?(rate|ratio|prob|p)?|p",
}
_OF_THE_GRAPH = ("num_features", "num_classes", "num_nodes")
_SCALARS = (bool, int, float, str, type(None))
_WIDTHS = (32, 64, 128, 256, 512)


class Wrapped(Model):
    _wrapped: ClassVar[type[nn.Module]]
    sizes: ClassVar[dict[str, str]]  # by argument, the graph's attribute that fills it
    passed: ClassVar[tuple[str, ...]]  # the configuration's fields that are arguments
    constants: ClassVar[dict[str, Any]]  # arguments that no field can hold
    takes_data: ClassVar[bool]

    def __init__(self, graph: Graph, config: Config) -> None:
        super().__init__(graph, config)
        arguments = {name: getattr(graph, size) for name, size in self.sizes.items()}
        arguments |= {name: getattr(config, name) for name in self.passed}
        self.network = self._wrapped(**arguments, **copy.deepcopy(self.constants))

    def forward(self, nodes: Tensor) -> Tensor:
        x, edge_index = self.graph.x, self.graph.edge_index
        if self.takes_data:
            from torch_geometric.data import Data

            logits = self.network(Data(x, edge_index))
        else:
            logits = self.network(x, edge_index)
        expected = (len(x), self.graph.num_classes)
        if not isinstance(logits, Tensor) or logits.shape != expected:
            found = tuple(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
            raise GtbenchError(
                f"{self._wrapped.__name__}.forward must return one tensor of nodes × classes, {expected}, not {found}. "
                'If an argument sets that size, tell gtbench.wrap so: ARGUMENT="num_classes"'
            )
        return logits[nodes]

    @classmethod
    def marks(cls) -> tuple[str, ...]:
        """What identifies it beside its module's code. The configurations cover the rest."""
        constants = [f"{name}={_text_of(value)}" for name, value in sorted(cls.constants.items())]
        told = [f"{name}={size}" for name, size in cls.sizes.items() if _role_of(name) != size]
        return cls._wrapped.__qualname__, *constants, *told


def wrap(module: type[nn.Module], /, name: str | None = None, **choices: Any) -> type[Model]:
    """A model from a torch module whose `forward(x, edge_index)` gives each node's logits.

    Args:
        name: of its row. By default it is the class's, in lower case.
        choices: the constructor's arguments, and `lr`, `weight_decay` or `features`. A list is searched, from its
            first value. "num_features", "num_classes" and "num_nodes" stand for the graph's. Any other value is fixed.
    """
    if not (isinstance(module, type) and issubclass(module, nn.Module)) or issubclass(module, Model):
        raise GtbenchError(f"wrap takes the class of a plain torch module, not {module!r}")
    parameters = list(signature_of(module.__init__).parameters.values())[1:]
    arguments = {one.name: one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}
    own = settings_of(Config)
    if not any(one.kind == one.VAR_KEYWORD for one in parameters):
        choices = {resolve(key, [*arguments, *own], "argument"): value for key, value in choices.items()}
    sizes = {key: role for key in arguments if key not in choices and (role := _role_of(key)) in _OF_THE_GRAPH}
    sizes |= {key: value for key, value in choices.items() if isinstance(value, str) and value in _OF_THE_GRAPH}
    fields, constants, unfilled = dict[str, tuple[Any, Any]](), {}, []
    for key in (key for key in dict.fromkeys([*arguments, *choices]) if key not in sizes):
        if key in choices and not isinstance(choices[key], (list, *_SCALARS)):
            constants[key] = choices[key]
        elif key in choices:
            fields[key] = _chosen(key, choices[key], own.get(key))
        elif field := _recognised(arguments[key]):
            fields[key] = field
        elif arguments[key].default is inspect.Parameter.empty:
            unfilled.append(key)
    if unfilled:
        raise GtbenchError(
            f"nothing tells what to pass {module.__name__} for {', '.join(unfilled)}. "
            + how_to_wrap(module, ", ".join(f"{key}=…" for key in unfilled))
            + '. Give each a value, a list of values to search, or "num_features", "num_classes" or "num_nodes"'
        )
    declared = [(key, *field) for key, field in fields.items()]
    config = make_dataclass(f"{module.__name__}Config", declared, bases=(Config,), frozen=True)
    attributes = {
        "__module__": sys._getframe(1).f_globals["__name__"],  # as if the caller had written the class
        "name": module.__name__.lower() if name is None else name,
        "starts": (config(),),
        "_wrapped": module,
        "sizes": sizes,
        "passed": tuple(key for key in fields if key in arguments or key not in own),
        "constants": constants,
        "takes_data": _takes_data(module),
    }
    return types.new_class(f"Wrapped{module.__name__}", (Wrapped,), exec_body=lambda body: body.update(attributes))


def how_to_wrap(module: type, arguments: str) -> str:
    call = f"model = gtbench.wrap({module.__name__}, {arguments})"
    return f"Below the class, write `import gtbench` and `{call}`, and run it with --models FILE.py:model"


def _role_of(argument: str) -> str:
    plain = argument.lower().replace("_", "")
    return next((role for role, pattern in _USUAL_NAMES.items() if re.fullmatch(pattern, plain)), "")


def _recognised(argument: inspect.Parameter) -> tuple[Any, Any] | None:
    """A field's type and declaration. A plain default stays untuned, within reach of `--set` and `--sweep`."""
    role, default = _role_of(argument.name), argument.default
    is_open = default is None or default is inspect.Parameter.empty
    if role == "width" and (is_open or type(default) is int):
        size = 64 if is_open else default
        return int, width(size, choices=sorted({*_WIDTHS, size}))
    if role == "depth" and (is_open or (type(default) is int and default > 0)):
        layers = 2 if is_open else default
        return int, depth(layers, between=(min(2, layers), max(4, layers)))
    if role == "dropout" and (is_open or (type(default) in (int, float) and 0 <= default < 1)):
        return float, rate(0.5 if is_open else default)
    if not is_open and isinstance(default, _SCALARS):
        return float if argument.annotation in (float, "float") else type(default), setting(default)
    return None


def _chosen(key: str, value: Any, inherited: Setting | None) -> tuple[Any, Any]:
    values = value if isinstance(value, list) else [value]
    if not values or not all(isinstance(one, _SCALARS) for one in values):
        raise GtbenchError(
            f"{key} is a list, so it is searched, and must hold numbers, text, true, false or None. "
            "To pass it whole, make it a tuple"
        )
    is_rate = key in ("lr", "weight_decay") or _role_of(key) == "dropout"
    kind = reduce(or_, dict.fromkeys(float if is_rate and type(one) is int else type(one) for one in values))
    role = _role_of(key) if _role_of(key) in ("width", "depth") else inherited.role if inherited else ""
    return kind, setting(values[0], choices=values if len(values) > 1 else None, role=role)


def _takes_data(module: type[nn.Module]) -> bool:
    parameters = list(signature_of(module.forward).parameters.values())[1:]
    if [one.name for one in parameters] == ["data"]:
        return True
    try:
        signature_of(module.forward).bind("self", "x", "edge_index")
    except TypeError:
        names = ", ".join(one.name for one in parameters)
        raise GtbenchError(
            f"{module.__name__}.forward takes ({names}), and must work as forward(x, edge_index) or forward(data). "
            "For anything else, subclass gtbench.Model"
        ) from None
    return False


def _text_of(value: object) -> str:
    """The same in every process."""
    if inspect.isfunction(value):
        with suppress(OSError):
            return inspect.getsource(value)
    return getattr(value, "__qualname__", None) or repr(value)
