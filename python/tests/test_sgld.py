import io
import math
from pathlib import Path

import gengap
import pytest
import torch
from gengap.torch import SGLD
from support import OPTIMIZERS, assert_refused, command, error, small_net, take_step, two_classes, value_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.nn.utils import parameters_to_vector

STEPS = 10


def wrapped(model, base=None, **settings):
    base = base or OPTIMIZERS["adam"](model)
    return SGLD(model, base, **{"steps": STEPS, "noise_std": 0.02} | settings)


def certificate(model, optimizer, steps=STEPS, after_step=lambda: None):
    inputs, labels = two_classes(500)
    inputs = inputs.to(next(model.parameters()).dtype)
    for _ in range(steps):
        take_step(model, optimizer, inputs, labels)
        after_step()
    return optimizer.certificate(train_error=error(model, inputs, labels), train_size=500)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_one_steps_log_ratio_is_that_of_two_gaussians(name):
    """Both optimizers' first move is known, and it shifts the mean of the final weights."""
    model = nn.Linear(50, 1, bias=False).double()
    start, slope = model.weight.detach().clone(), torch.randn(1, 50).double()
    optimizer = wrapped(model, OPTIMIZERS[name](model), steps=1, noise_std=0.1)
    model.weight.grad = slope
    optimizer.step()
    move = 0.1 * slope if name == "momentum" else 0.05 * slope / (slope.abs() + 1e-8)
    moved = model.weight.detach() - start
    exact = float(moved.square().sum() - (moved + move).square().sum()) / (2 * 0.1**2)
    assert optimizer.certificate(train_error=0, train_size=100).terms["log_ratio"] == pytest.approx(exact)


def test_the_noise_has_the_declared_size_at_each_step():
    model = nn.Linear(300, 300)
    optimizer = wrapped(model, steps=3, noise_std=lambda step: 0.01 * (step + 1))
    for std in [0.01, 0.02, 0.03]:
        before = parameters_to_vector(model.parameters()).detach()
        optimizer.step()
        assert (parameters_to_vector(model.parameters()).detach() - before).std() == pytest.approx(std, rel=0.01)
    with pytest.raises(gengap.Error, match="all 3 steps"):
        optimizer.step()


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_on_random_labels_it_fails_no_more_often_than_delta_allows(name):
    values, train_errors = [], []
    for _ in range(500):
        inputs, labels = two_classes(40, separation=0)
        model = nn.Linear(20, 2)
        optimizer = wrapped(model, OPTIMIZERS[name](model), steps=5, noise_std=0.15)
        for _ in range(5):
            take_step(model, optimizer, inputs, labels)
        train_errors.append(error(model, inputs, labels))
        bound = optimizer.certificate(train_error=train_errors[-1], train_size=40)
        assert bound.standing == "certified"
        values.append(bound.value)
    failures = sum(value < 0.5 for value in values)
    print(f"{failures} failures; training error {sum(train_errors) / 500:.3f}, certificate {sum(values) / 500:.3f}")
    assert failures <= 25
    # The runs overfit, and the certificates say something.
    assert sum(train_errors) / 500 < 0.45 and sum(values) / 500 < 0.95


def test_it_earns_the_native_engines_certificate():
    size, steps = 10_000, 2000
    inputs, labels = two_classes(size)
    model = small_net()
    base = torch.optim.SGD(model.parameters(), lr=0.04)
    optimizer = SGLD(model, base, steps=steps, noise_std=0.002)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    for rows in torch.randint(size, (steps, 64)):
        take_step(model, optimizer, inputs[rows], labels[rows])
        scheduler.step()
    ours = optimizer.certificate(train_error=error(model, inputs, labels), train_size=size)
    step_size = {"schedule": "linear", "start": 0.04, "end": 0.0}
    config = {
        "data": {"scale": False},
        "model": {"kind": "mlp", "hidden": [32], "init_scale": 0.577},
        "optimizer": {"kind": "sgld", "steps": steps, "batch_size": 64, "step_size": step_size, "noise_std": 0.002},
    }
    native = value_of(gengap.run(config, data=(inputs, labels), test=two_classes(1000))[0], "sgld-certificate")
    print(f"{ours.value:.4f} against {native:.4f}")
    assert ours.standing == "certified" and abs(ours.value - native) < 0.02 and native < 0.2


def test_a_resumed_run_ends_as_one_that_went_on():
    inputs, labels = two_classes(100)
    model = small_net()
    optimizer = wrapped(model)
    saved = io.BytesIO()
    for step in range(STEPS):
        if step == 4:
            torch.save([model.state_dict(), optimizer.state_dict()], saved)
        take_step(model, optimizer, inputs, labels)
    resumed = small_net()
    again = wrapped(resumed)
    states = torch.load(io.BytesIO(saved.getvalue()))
    resumed.load_state_dict(states[0])
    again.load_state_dict(states[1])
    for _ in range(STEPS - 4):
        take_step(resumed, again, inputs, labels)
    first, second = (each.certificate(train_error=0.1, train_size=100) for each in (optimizer, again))
    assert first == second and first.standing == "certified"
    model.load_state_dict(states[0])
    for _ in range(2):
        optimizer.load_state_dict(states[1])
    assert_refused(certificate(model, optimizer, STEPS - 4), "an earlier state")


def test_its_folder_is_read_by_tensorboard_and_the_report():
    model = small_net()
    optimizer = wrapped(model, out="out")
    bound = certificate(model, optimizer)
    events = EventAccumulator(str(optimizer.folder)).Reload()
    assert [event.value for event in events.Scalars("step/step_size")] == pytest.approx([0.05] * STEPS)
    assert events.Scalars("bound/sgld-certificate")[-1].value == pytest.approx(bound.value)
    command("report", "out")
    assert "sgld-certificate" in Path("out/report.html").read_text()
    runs = gengap.load("out")
    assert value_of(runs[0], "sgld-certificate") == bound.value
    last_gradient = math.hypot(*(float(each.grad.norm()) for each in model.parameters()))
    assert runs.trace()["grad_norm"].iloc[-1] == pytest.approx(last_gradient, rel=1e-5)


@pytest.mark.parametrize("when", [3, STEPS])
def test_weights_that_changed_outside_a_step_are_refused(when):
    model, steps = small_net(), iter(range(1, STEPS + 1))

    def clamp():
        if next(steps) == when:
            model[0].weight.data.clamp_(-0.1, 0.1)

    assert_refused(certificate(model, wrapped(model), after_step=clamp), "`0.weight` changed outside")


def test_a_buffer_that_changed_is_refused():
    model = small_net(nn.BatchNorm1d(32))
    assert_refused(certificate(model, wrapped(model)), "running_mean")
    model = small_net(nn.BatchNorm1d(32, track_running_stats=False))
    assert_refused(certificate(model, wrapped(model)), "others in its batch")


def test_a_parameter_without_noise_is_refused_only_if_it_was_trained():
    model = small_net()
    assert certificate(model, wrapped(model, OPTIMIZERS["adam"](model[2]))).standing == "certified"
    model = small_net()
    other = OPTIMIZERS["adam"](model[0])
    bound = certificate(model, wrapped(model, OPTIMIZERS["adam"](model[2])), after_step=other.step)
    assert_refused(bound, "`0.weight` was trained but got no noise")


@pytest.mark.parametrize(("dtype", "noise_std"), [(torch.bfloat16, 0.02), (torch.float32, 1e-9)])
def test_noise_that_rounding_would_lose_is_refused(dtype, noise_std):
    model = small_net().to(dtype)
    assert_refused(certificate(model, wrapped(model, noise_std=noise_std)), "precision")


def test_a_run_that_stopped_early_is_refused():
    model = small_net()
    assert_refused(certificate(model, wrapped(model), STEPS - 1), "after 9 of the 10 steps")


def test_earlier_training_is_refused_unless_it_is_vouched_for():
    model = small_net()
    used = OPTIMIZERS["adam"](model)
    take_step(model, used, *two_classes(10))
    assert_refused(certificate(model, wrapped(model, used, pretrained=True)), "wrap a new one")
    assert_refused(certificate(model, wrapped(model)), "earlier training")
    assert certificate(model, wrapped(model, pretrained=True)).standing == "certified"


def test_a_test_error_above_it_refutes_it():
    model = small_net()
    optimizer = wrapped(model, noise_std=1.0)
    certificate(model, optimizer)
    assert optimizer.certificate(train_error=0, train_size=9000, test_error=0.5, test_size=900).standing == "refuted"


@pytest.mark.parametrize("settings", [{"steps": 0}, {"noise_std": -1}, {"noise_std": [0.1] * 3}, {"noise_std": 0}])
def test_bad_settings_are_named(settings):
    with pytest.raises(gengap.Error, match=next(iter(settings))):
        wrapped(small_net(), **settings)


def test_a_second_stage_with_the_same_seed_gets_other_noise():
    model, moves = nn.Linear(300, 300), []
    for _ in range(2):
        before = model.weight.detach().clone()
        wrapped(model, seed=0, pretrained=True).step()
        moves.append((model.weight.detach() - before).reshape(-1))
    assert abs(torch.corrcoef(torch.stack(moves))[0, 1]) < 0.02


def test_moves_that_know_the_noise_to_come_are_refused():
    scout, model = nn.Linear(300, 300), nn.Linear(300, 300)
    model.load_state_dict(scout.state_dict())
    wrapped(scout, steps=1, seed=0).step()
    optimizer = wrapped(model, torch.optim.SGD(model.parameters(), lr=1), steps=1, seed=0)
    model.weight.grad = (scout.weight - model.weight).detach()
    optimizer.step()
    assert_refused(optimizer.certificate(train_error=0, train_size=100), "knew the noise")


def test_a_grad_scaler_unscales_for_a_fused_optimizer():
    model, scaler = nn.Linear(1, 1, bias=False), torch.amp.GradScaler("cpu")
    start = model.weight.item()
    optimizer = wrapped(model, torch.optim.SGD(model.parameters(), lr=1, fused=True))
    scaler.scale(model.weight.sum()).backward()
    scaler.step(optimizer)
    assert model.weight.item() == pytest.approx(start - 1, abs=0.1)
