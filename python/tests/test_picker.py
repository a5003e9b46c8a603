import io

import gengap
import pytest
import torch
from gengap.torch import Picker
from support import OPTIMIZERS, assert_refused, error, small_net, take_step, two_classes, value_of
from torch import nn


def train(model, picker, optimizer=None):
    optimizer = optimizer or OPTIMIZERS["adam"](model)
    for inputs, labels in picker:
        take_step(model, optimizer, inputs, labels)
    return picker.certificate()


def picker_of(model, **settings):
    return Picker(model, *two_classes(200), **{"steps": 30} | settings)


def test_only_picked_examples_are_handed_out():
    inputs, labels = two_classes(300, separation=5)
    model = small_net(nn.BatchNorm1d(32), nn.Dropout(0.1))
    picker = Picker(model, inputs, labels, steps=60, seed=1)
    optimizer = OPTIMIZERS["adam"](model)
    for batch in picker:
        assert (batch[0][:, None] == inputs[picker.picked]).all(2).any(1).all()
        if len(batch[0]) > 1:
            take_step(model, optimizer, *batch)
    bound = picker.certificate()
    assert bound.standing == "certified" and bound.terms["picked"] == len(picker.picked) < 100
    assert error(model, *two_classes(5000, separation=5)) < bound.value < 0.5


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_on_random_labels_it_fails_no_more_often_than_delta_allows(name):
    values = []
    for _ in range(500):
        model = nn.Linear(200, 2)
        # These steps would fit all 40 examples, so a run that learnt from an unpicked one would fail.
        picker = Picker(model, *two_classes(40, 200, separation=0), steps=5, rounds=1, slices=1, most=1)
        bound = train(model, picker, OPTIMIZERS[name](model))
        assert bound.standing == "certified"
        values.append(bound.value)
    failures = sum(value < 0.5 for value in values)
    print(f"{failures} failures; certificate {sum(values) / 500:.3f}")
    assert failures <= 25 and sum(values) / 500 < 0.85


def test_it_earns_the_native_engines_certificate():
    inputs, labels = two_classes(10_000, separation=5)
    model = small_net()
    picker = Picker(model, inputs, labels, steps=1000, batch_size=32)
    ours = train(model, picker, torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5))
    config = {
        "data": {"scale": False},
        "model": {"kind": "mlp", "hidden": [32], "init_scale": 0.577},
        "optimizer": {"kind": "sgd", "steps": 1000, "batch_size": 32, "step_size": 0.1, "momentum": 0.5},
        "pick": {},
    }
    native = value_of(gengap.run(config, data=(inputs, labels), test=two_classes(1000, 20, 5))[0], "sgd-compression")
    print(f"{ours.value:.4f} against {native:.4f}")
    assert ours.standing == "certified" and abs(ours.value - native) < 0.02 and native < 0.1


def test_a_resumed_run_ends_as_one_that_went_on():
    data, saved = two_classes(200), io.BytesIO()
    model = small_net()
    optimizer, picker = OPTIMIZERS["adam"](model), Picker(model, *data, steps=30)
    for step, batch in enumerate(picker):
        take_step(model, optimizer, *batch)
        if step == 10:
            torch.save([each.state_dict() for each in (model, optimizer, picker)], saved)
    resumed = small_net()
    parts = resumed, OPTIMIZERS["adam"](resumed), Picker(resumed, *data, steps=30)
    for part, state in zip(parts, torch.load(io.BytesIO(saved.getvalue())), strict=True):
        part.load_state_dict(state)
    assert train(resumed, parts[2], parts[1]) == picker.certificate()
    assert torch.equal(resumed[0].weight, model[0].weight) and picker.certificate().standing == "certified"


def test_training_before_or_after_the_loop_is_refused():
    for is_before in [True, False]:
        model = small_net()
        picker = picker_of(model)
        if not is_before:
            train(model, picker)
        take_step(model, OPTIMIZERS["adam"](model), *two_classes(10))
        assert_refused(train(model, picker) if is_before else picker.certificate(), "outside the loop")
    assert_refused(train(model, picker_of(model)), "earlier training")


def test_a_run_that_stopped_early_is_refused():
    picker = picker_of(small_net())
    for _ in picker:
        break
    assert_refused(picker.certificate(), "of the 30 steps")


class Centred(nn.Module):
    def forward(self, inputs):
        return inputs - inputs.mean(0)


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(32))

    def forward(self, inputs):
        self.seen += inputs.detach().sum(0)
        return inputs


@pytest.mark.parametrize(("layer", "reason"), [(Centred, "others in its batch"), (Remembering, "`1.seen` changed")])
def test_a_model_through_which_unpicked_examples_have_a_say_is_refused(layer, reason):
    model = small_net(layer())
    assert_refused(train(model, picker_of(model)), reason)


def test_repeated_examples_count_as_mistakes_unless_they_are_vouched_for():
    inputs, labels = two_classes(10, separation=0)
    values = []
    for duplicates in [None, "chance"]:
        model = small_net()
        picker = Picker(model, inputs.repeat(50, 1), labels.repeat(50), steps=200, most=2, duplicates=duplicates)
        values.append(train(model, picker).value)
    assert values[0] == 1 and values[1] < 0.3


@pytest.mark.parametrize(
    ("labels", "cause"), [([0, 1], "one label each"), ([0, 0.5, 1], "whole numbers"), ([0, 1, 2], "2 outputs")]
)
def test_bad_labels_are_named(labels, cause):
    with pytest.raises(gengap.Error, match=cause):
        list(Picker(small_net(), torch.randn(3, 20), torch.tensor(labels), steps=5))


def test_one_output_must_be_a_logit():
    for last, standing in [(nn.Identity(), "certified"), (nn.Sigmoid(), "not-applicable")]:
        model = nn.Sequential(nn.Linear(20, 1), last)
        inputs, labels = two_classes(200)
        picker = Picker(model, inputs.double().numpy(), labels.numpy(), steps=3)
        assert list(picker) and picker.certificate().standing == standing


@pytest.mark.parametrize("is_before", [True, False])
def test_an_iterator_that_was_kept_hides_no_training(is_before):
    model = small_net()
    picker = picker_of(model)
    peeked = iter(picker)
    next(peeked)
    if not is_before:
        assert train(model, picker).standing == "certified"
    take_step(model, OPTIMIZERS["adam"](model), *two_classes(10))
    if is_before:
        train(model, picker)
    peeked.close()
    assert_refused(picker.certificate(), "outside the loop")


class SelfStarting(nn.Linear):
    """What it sees in eval mode shows only in training, so its scores are steady."""

    def forward(self, inputs):
        if self.training:
            return super().forward(inputs)
        self.bias.data.copy_(-inputs.mean(0))
        return inputs


def test_weights_that_start_from_scored_examples_are_refused():
    model = small_net(SelfStarting(32, 32))
    assert_refused(train(model, picker_of(model)), "`1.bias` changed while examples were scored")
