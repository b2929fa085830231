import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from sklearn import metrics as sklearn_metrics

from gtbench import Config, GtbenchError, Model
from gtbench.data.splits import evaluation_split
from gtbench.experiment.metrics import score
from gtbench.experiment.trainer import build, predict, train
from helpers import DATA, make

SPLIT = evaluation_split(DATA, "dense", 0)
LABELS = DATA.labels[SPLIT.validation]


class Scripted(Model):
    """Its one weight counts the updates, and picks each output's (validation nodes right, confidence)."""

    def __init__(self, graph, config):
        super().__init__(graph, config)
        self.count = torch.nn.Parameter(torch.zeros(()))

    def optimizer(self):
        return torch.optim.SGD(self.parameters(), lr=1)

    def loss(self, nodes, labels):
        return -self.count

    def forward(self, nodes):
        outputs = {}
        for name, script in self.scripts.items():
            right, confidence = script[min(int(self.count), len(script)) - 1]
            guesses = np.where(np.arange(len(LABELS)) < right, LABELS, (LABELS + 1) % 3)
            outputs[name] = confidence * torch.eye(3)[guesses]
        return outputs


def run(epochs=20, metric="accuracy", stages=("main",), **scripts):
    model = build(Scripted, Config(), DATA, SPLIT.train, 0)
    model.scripts, model.stages = scripts, stages
    return train(model, SPLIT.validation, LABELS, metric=metric, epochs=epochs, patience=3), int(model.count)


def test_the_kept_weights_are_a_copy_of_the_best_epochs():
    outcome, weight = run(only=[(10, 1), (20, 1), (15, 1)])
    assert (weight, outcome.best_epoch, outcome.epochs, outcome.hit_limit) == (2, 2, 5, False)


def test_ties_go_to_the_lower_loss_and_a_better_loss_alone_resets_patience():
    outcome, weight = run(only=[(20, 0.1), (20, 0.5), (20, 0.2), (19, 1), (19, 1.2), (5, 1)])
    assert (weight, outcome.epochs) == (2, 8)


def test_the_epoch_limit_is_recorded():
    outcome, weight = run(epochs=4, only=[(right, 1) for right in range(1, 9)])
    assert (weight, outcome.hit_limit) == (4, True)


def test_validation_picks_the_epoch_and_the_output_together():
    outcome, weight = run(first=[(18, 1), (5, 1)], second=[(4, 1), (6, 1), (21, 1), (9, 1)])
    assert (outcome.output, weight) == ("second", 3)


def test_a_stage_starts_from_the_best_of_the_one_before():
    outcome, weight = run(stages=("one", "two"), only=[(10, 1), (20, 1), (15, 1), (16, 1), (3, 1)])
    assert (weight, outcome.best_epoch, outcome.epochs) == (4, 7, 10)


def test_schedules_count_updates_and_batches_cover_the_training_nodes():
    model, batches, updates = make("nagphormer", batch_size=20), [], []
    loss = model.loss
    model.loss = lambda nodes, labels: batches.append((nodes, labels)) or loss(nodes, labels)
    model.schedule = lambda update: updates.append(update) or 0
    before = predict(model, SPLIT.validation)[""]
    train(model, SPLIT.validation, LABELS, metric="accuracy", epochs=2, patience=9)
    assert updates == [1, 2, 3, 4, 5, 6] and torch.equal(predict(model, SPLIT.validation)[""], before)
    nodes, labels = (torch.cat(part) for part in zip(*batches[:3], strict=True))
    assert sorted(nodes.tolist()) == SPLIT.train.tolist() and labels.tolist() == DATA.labels[nodes].tolist()


def test_divergence_is_an_error():
    with pytest.raises(GtbenchError, match="diverged"):
        run(only=[(10, 1), (10, float("nan"))])


@given(strategies.integers(0, 10**6), strategies.integers(2, 5))
def test_scores_agree_with_scikit_learn(seed, classes):
    generator = np.random.RandomState(seed)
    labels = np.concatenate([np.arange(classes), generator.randint(classes, size=30)])
    logits = torch.tensor(generator.randn(8, classes), dtype=torch.float32)[generator.randint(8, size=len(labels))]
    probabilities, predicted = logits.double().softmax(dim=1).numpy(), logits.argmax(dim=1).numpy()
    assert score(logits, labels) == pytest.approx({
        "accuracy": sklearn_metrics.accuracy_score(labels, predicted),
        "macro_f1": sklearn_metrics.f1_score(labels, predicted, average="macro"),
        "roc_auc": sklearn_metrics.roc_auc_score(np.eye(classes)[labels], probabilities),
        "loss": sklearn_metrics.log_loss(labels, probabilities),
    }, abs=1e-5)  # fmt: skip
