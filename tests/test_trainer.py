from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from msgspec.structs import asdict
from sklearn import metrics as sklearn_metrics

from gtbench import Config, GtbenchError, Model, Stage
from gtbench.data.splits import evaluation_split
from gtbench.protocol.protocol import Training
from gtbench.runner.metrics import constant_loss, scores_of
from gtbench.runner.trainer import Trainer, build, predict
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


def run(epochs=20, stages=("main",), rules=None, checks=(), passes=None, **scripts):
    model = build(Scripted, Config(), DATA, SPLIT.train, 0)
    model.scripts, model.stages = scripts, stages
    trainer = Trainer(model, SPLIT.validation, LABELS, "accuracy", rules or Training(epochs, patience=3))

    def goes_on(epoch):
        with trainer.at_its_best():
            return passes(epoch, int(model.count))

    kept = trainer.train(checks, goes_on)
    outcome = SimpleNamespace(**vars(trainer), best_epoch=kept.epoch, output=kept.output, stage=model.stage)
    return outcome, int(model.count)


def test_the_kept_weights_are_a_copy_of_the_best_epochs():
    outcome, weight = run(only=[(10, 1), (20, 1), (15, 1)])
    assert (weight, outcome.best_epoch, outcome.epochs, outcome.hit_limit) == (2, 2, 5, False)


def test_ties_go_to_the_lower_loss_and_a_better_loss_alone_resets_patience():
    outcome, weight = run(only=[(20, 0.1), (20, 0.5), (20, 0.2), (19, 1), (19, 1.2), (5, 1)])
    assert (weight, outcome.epochs) == (2, 8)


def test_a_whole_stage_outlasts_the_patience_and_keeps_its_best_epoch():
    script = [(5, 0.01), *[(1, 0.01)] * 6, (len(LABELS), 2), (1, 0.01)]
    outcome, weight = run(stages=[Stage("only", epochs=10, whole=True)], rules=Training(99, patience=2), only=script)
    assert (outcome.epochs, weight) == (10, 8)


def test_a_slow_starter_has_the_longer_patience_until_it_beats_a_constant_answer():
    flat, learnt = (5, 0.01), (len(LABELS), 2)
    rules, script = Training(99, patience=3, starting_patience=8), [*[flat] * 7, learnt]
    outcome, weight = run(rules=rules, only=script)
    assert (weight, outcome.epochs) == (8, 8 + 3)
    assert run(rules=rules, only=[flat])[0].epochs == 1 + 8
    assert run(rules=rules, only=[learnt, flat])[0].epochs == 1 + 3
    assert run(rules=Training(99, patience=9, starting_patience=2), only=[flat])[0].epochs == 1 + 9


def test_the_constant_answer_is_the_classes_shares():
    labels = np.array([0, 0, 2, 3])
    assert constant_loss(labels) == pytest.approx(1.5 * np.log(2))


def test_the_epoch_limit_is_recorded():
    outcome, weight = run(epochs=4, only=[(right, 1) for right in range(1, 9)])
    assert (weight, outcome.hit_limit) == (4, True)


def test_validation_picks_the_epoch_and_the_output_together():
    outcome, weight = run(first=[(18, 1), (5, 1)], second=[(4, 1), (6, 1), (21, 1), (9, 1)])
    assert (outcome.output, weight) == ("second", 3)


def test_a_stage_starts_from_the_best_of_the_one_before():
    outcome, weight = run(stages=("one", "two"), only=[(10, 1), (20, 1), (15, 1), (16, 1), (3, 1)])
    assert (weight, outcome.best_epoch, outcome.epochs) == (4, 7, 10)


def test_a_stage_that_keeps_its_last_epoch_is_neither_stopped_nor_rolled_back():
    script = [(22, 1), *[(2, 1)] * 9, (15, 1), (18, 1), (3, 1)]
    outcome, weight = run(stages=(Stage("first", epochs=10, keep="last"), "second"), only=script)
    assert (weight, outcome.epochs, outcome.hit_limit) == (12, 15, False)
    assert [point.validation_score is None for point in outcome.curve] == [True] * 10 + [False] * 5
    outcome, weight = run(epochs=6, stages=(Stage("only", epochs=10, keep="last"),), only=script)
    assert (weight, outcome.best_epoch) == (6, 6)


@pytest.mark.parametrize(("later", "expected"), [(15, (2, "one")), (21, (3, "two"))])
def test_the_best_of_both_stages_is_kept_with_its_stage(later, expected):
    stages = (Stage("one", epochs=2), Stage("two", keep="overall"))
    outcome, weight = run(stages=stages, only=[(10, 1), (20, 1), (later, 1), (3, 1)])
    assert (weight, outcome.stage) == expected


def test_later_epochs_are_validated_by_the_stride():
    script = [(10, 1), (11, 1), (22, 1), (12, 1), (22, 1), (22, 1), (22, 1), (13, 1), (3, 1)]
    outcome, weight = run(rules=Training(99, patience=6, validated_epochs=2, stride=4), only=script)
    assert [point.epoch for point in outcome.curve] == [1, 2, 4, 8, 12, 16] and weight == 8


def test_a_check_sees_the_best_weights_so_far_and_training_goes_on_from_the_live_ones():
    script, seen = [(10, 1), (20, 1), (15, 1), (21, 1), (22, 1), (22, 2)], []
    outcome, weight = run(checks=(3, 5), passes=lambda epoch, weight: seen.append(weight) or epoch < 5, only=script)
    assert (seen, weight, outcome.epochs, outcome.cut) == ([2, 5], 5, 5, True)
    outcome, _ = run(stages=(Stage("one", epochs=2), "two"), checks=(1,), passes=lambda *_: False, only=script)
    assert outcome.epochs == 3


def test_schedules_count_updates_and_batches_cover_the_training_nodes():
    model, batches, updates = make("nagphormer", batch_size=20), [], []
    loss = model.loss
    model.loss = lambda nodes, labels: batches.append((nodes, labels)) or loss(nodes, labels)
    model.schedule = lambda update: updates.append(update) or 0
    before = predict(model, SPLIT.validation)[""]
    Trainer(model, SPLIT.validation, LABELS, "accuracy", Training(2, 9)).train()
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
    confidence, scored = probabilities.max(axis=1), [int(labels.mean() <= 0.5)] if classes == 2 else slice(None)
    assert asdict(scores_of(logits.numpy(), labels)) == pytest.approx({
        "average_precision": sklearn_metrics.average_precision_score(
            np.eye(classes)[labels][:, scored], probabilities[:, scored]
        ),
        "calibration_error": sum(
            abs((confidence - (predicted == labels))[(confidence > top - 1 / 15) & (confidence <= top)].sum())
            for top in np.arange(1, 16) / 15
        ) / len(labels),
        "accuracy": sklearn_metrics.accuracy_score(labels, predicted),
        "macro_f1": sklearn_metrics.f1_score(labels, predicted, average="macro"),
        "roc_auc": sklearn_metrics.roc_auc_score(np.eye(classes)[labels], probabilities),
        "loss": sklearn_metrics.log_loss(labels, probabilities),
    }, abs=1e-4)  # fmt: skip
