"""Every model on a GPU, against itself on the CPU. Without one, these are skipped."""

import pytest
import torch

from gtbench.model.model import learns, run_epoch
from gtbench.nn.layers import features as feature_layouts
from gtbench.runner.checks import Checks, logits_of
from helpers import builtin_models, close, every_model, make, odd_graphs, results_of, shaken, write_graph

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")


def settings_to_try(name):
    """The starting points, and the first with each end of each range in turn."""
    search = Checks(builtin_models()[name]).search
    yield from (start._values() for start in search.starts)
    for field, declared in search.space.items():
        values = declared.choices or declared.between
        if not isinstance(values[0], float):
            yield from ({field: value} for value in (values[0], values[-1]))
    if "layers" in search.space:
        yield {"layers": 2}  # the profile allows Transformers only one


def gradients_of(model):
    if not list(model.parameters()):
        return []
    loss = model.loss(model.graph.train_nodes, model.graph.train_labels)
    return [gradient.cpu() for gradient in torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)]


@every_model
@pytest.mark.parametrize("sparse_cost", [0, 1000])
def test_logits_and_gradients_are_the_cpus(name, sparse_cost, monkeypatch):
    monkeypatch.setattr(feature_layouts, "SPARSE_COST", sparse_cost)
    for settings in settings_to_try(name):
        on_cpu, on_gpu = shaken(make(name, **settings), 0.1), make(name, device="cuda", **settings)
        on_gpu.load_state_dict(on_cpu.state_dict())
        logits = logits_of(on_gpu)
        assert logits.is_cuda
        if name == "correct_and_smooth":  # its logits are logarithms, which magnify the rounding of a score near zero
            close(logits.cpu().exp(), logits_of(on_cpu).exp(), 1e-4)
        else:
            close(logits.cpu(), logits_of(on_cpu), 1e-3)
        close(gradients_of(on_gpu), gradients_of(on_cpu), 1e-3)


@every_model
def test_odd_graphs_train(name):
    for label, data in odd_graphs().items():
        if label != "six nodes":
            model = make(name, data, device="cuda")
            if learns(model):
                run_epoch(model)
            assert logits_of(model).isfinite().all(), label


def test_the_command_trains_on_the_gpu_and_says_so(command):
    line = f"--profile quick --datasets {write_graph()} --models core --studies none --device cuda --results store"
    status, _, errors = command(line)
    assert status == 0, errors
    assert set(results_of(results="store").runs["device"]) == {torch.cuda.get_device_name(0)}
