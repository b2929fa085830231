"""A plain torch module as a model."""

import typing
from pathlib import Path

import pytest
import torch
from torch_geometric.nn import GAT

import gtbench
from gtbench import GtbenchError
from gtbench.model.config import settings_of
from gtbench.runner.trainer import build
from helpers import ALL, DATA, C, D, close, results_of, write_graph

QUICK = "--profile quick --splits dense --results store"
NET = """
import torch
from torch_geometric.nn import GCNConv
from parts import activate

class Net(torch.nn.Module):
    def __init__(self, ARGUMENTS):
        super().__init__()
        self.first, self.second = GCNConv(nfeat, nhid), GCNConv(nhid, nclass)

    def forward(self, x, edge_index):
        return self.second(activate(self.first(x, edge_index)), edge_index).log_softmax(dim=1)
"""


def write_net(arguments="nfeat, nhid, nclass", more=""):
    Path("far/away").mkdir(parents=True, exist_ok=True)
    Path("far/away/net.py").write_text(NET.replace("ARGUMENTS", arguments) + more)
    Path("far/away/parts.py").write_text("def activate(z):\n    return z.relu()\n")
    return "far/away/net.py"


def test_pygs_own_model_gives_the_logits_that_it_gives_alone():
    model = gtbench.wrap(GAT, name="pyg_gat", heads=[4, 2], act=torch.nn.ELU(), num_layers=3, lr=0.02)
    config, space = model.starts[0], settings_of(type(model.starts[0]))
    assert (config.heads, space["heads"].choices, config.lr, space["lr"].between) == (4, (4, 2), 0.02, None)
    assert space["hidden_channels"].role == "width" and not space["num_layers"].choices
    built = build(model, config, DATA, ALL[:9].numpy(), seed=3).eval()
    torch.manual_seed(3)
    alone = GAT(D, 64, 3, C, heads=4, act="elu").eval()
    close(built(ALL[5:9]), alone(built.graph.x, built.graph.edge_index)[5:9])


@pytest.mark.parametrize(
    "names",
    [
        "in_channels hidden_channels out_channels num_layers dropout",
        "nfeat nhid nclass nlayers dropout",
        "input_dim hidden_dim output_dim n_layers dropout_rate",
        "num_node_features hidden num_classes depth p",
        "in_feats h_feats n_classes layers drop_prob",
        "dim_in dim_h dim_out layer_num drop",
    ],
)
def test_the_usual_names_are_recognised(names):
    arguments, scope = ", ".join(names.split()), {"torch": torch}
    code = f"class Net(torch.nn.Module):\n def __init__(self, {arguments}): super().__init__(); self.got = {arguments}"
    exec(f"{code}\n def forward(self, data): pass", scope)
    model = gtbench.wrap(scope["Net"])
    assert build(model, model.starts[0], DATA, ALL[:9].numpy(), 0).network.got == (D, 64, C, 2, 0.5)


def test_a_file_becomes_a_row_that_an_edit_to_its_neighbour_outdates(command, workers):
    typed, graph = f"{write_net()}:Net", write_graph()
    status, output, _ = command(f"{QUICK} --datasets {graph} --models {typed} gcn mlp")
    assert status == 0 and "Where net stands" in output and "Best baseline" in output and "SwapGT" not in output
    assert "Nothing to train" in command(f"{QUICK} --datasets {graph} --models {typed}")[1]
    assert command(f"table --profile quick --results store --split dense --models {typed} --out t.md")[0] == 0
    assert command(f"verify --results store --datasets {graph} --models {typed}")[0] == 0
    assert not results_of(profile="quick", results="store").stale
    Path("far/away/parts.py").write_text("def activate(z):\n    return z.tanh()\n")
    assert results_of(profile="quick", results="store").stale == ["net"]


@pytest.mark.parametrize("attribute", ["Net", "model"])
def test_a_saved_module_loads_with_its_file_until_that_is_edited(attribute, command, workers):
    path = write_net(more="import gtbench\nmodel = gtbench.wrap(Net)\n" if attribute == "model" else "")
    typed = f"{path}:{attribute}"
    line = f"predict --dataset {write_graph()} --nodes all"
    assert command(f"{line} --model {typed} --profile quick --trials 0 --out a.csv --save m.npz")[0] == 0
    load = f"{line} --load m.npz --out b.csv"
    assert command(f"{load} --model {typed}")[0] == 0 and Path("b.csv").read_text() == Path("a.csv").read_text()
    for name in ("best", "net"):
        assert "name that with --model FILE.py:Class" in command(f"{load} --model {name}")[2]
    Path("far/away/parts.py").write_text("def activate(z):\n    return z.tanh()\n")
    assert "has changed since" in command(f"{load} --model {typed}")[2]


def test_annotations_may_name_what_only_a_type_checker_imports():
    class Net(torch.nn.Linear):
        def __init__(self, nfeat: Size, nclass: Size, scale: float = 1):  # noqa: F821
            super().__init__(nfeat, nclass)

        def forward(self, x: Tensor, edge_index: Adjacency) -> Tensor:  # noqa: F821
            return super().forward(x)

    model = gtbench.wrap(Net)
    assert typing.get_type_hints(type(model.starts[0]))["scale"] is float
    assert build(model, model.starts[0], DATA, ALL[:9].numpy(), seed=0)(ALL).shape == (len(ALL), C)


def test_the_call_that_the_message_shows_works(command, workers):
    status, _, errors = command(f"{QUICK} --models {write_net('nfeat, nhid, nclass, order')}:Net")
    assert status == 2 and "`model = gtbench.wrap(Net, order=…)`" in errors and "FILE.py:model" in errors
    path = write_net("nfeat, nhid, nclass, order", "import gtbench\nmodel = gtbench.wrap(Net, order=[1, 2])\n")
    assert command(f"{QUICK} --datasets {write_graph()} --models {path}:model")[0] == 0
    assert {fit.config["order"] for fit in workers} <= {1, 2} and workers[0].cell.model.name == "net"


@pytest.mark.parametrize(
    ("typed", "more", "cause"),
    [
        (":Nett", "", "Did you mean Net"),
        (":GCN", "class GCN(Net): pass", 'gtbench.wrap(GCN, name="my_gcn")'),
        ("", "class Other(Net): pass", "name a class"),
        (":Net", "1 / 0", "line 13: ZeroDivisionError"),
        (":Odd", "class Odd(Net):\n def forward(self, x, adj, mask): pass", "forward(x, edge_index)"),
    ],
)
def test_mistakes_are_named(typed, more, cause, command):
    status, _, errors = command(f"{QUICK} --models {write_net(more=more)}{typed}")
    assert status == 2 and cause in errors


class Plain(torch.nn.Module):
    def __init__(self, size, num_classes, scale=1.0):
        super().__init__()
        self.linear, self.scale = torch.nn.Linear(size, num_classes), scale

    def forward(self, x, edge_index):
        return self.scale * self.linear(x)


def test_from_python_a_dry_run_trains_nothing_and_a_second_run_resumes(workers):
    options = {"datasets": write_graph(), "profile": "quick", "splits": "dense", "results": "store"}
    assert gtbench.run(gtbench.wrap(Plain, size="num_features"), dry_run=True, **options).empty
    assert not workers and not Path("store").exists()
    for _ in range(2):
        runs = gtbench.run(gtbench.wrap(Plain, size="num_features"), **options)
    assert runs["model"].tolist() == ["plain"] * 2 and len(workers) == 4
    with pytest.raises(GtbenchError, match="Did you mean scale"):
        gtbench.wrap(Plain, size=3, scal=2)
