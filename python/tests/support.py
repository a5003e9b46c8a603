import json
import subprocess
import sys

import torch
from torch import nn

OPTIMIZERS = {
    "momentum": lambda model: torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9),
    "adam": lambda model: torch.optim.Adam(model.parameters(), lr=0.05),
}


def command(*words):
    """What the installed command prints."""
    done = subprocess.run(
        [sys.executable, "-m", "gengap", *map(str, words)], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def command_json(*words):
    return json.loads(command(*words, "--json"))


def two_classes(size, dimension=20, separation=3.0):
    """The source `gaussian-classes`. With no separation, every classifier errs half the time."""
    inputs, labels = torch.randn(size, dimension), torch.randint(2, (size,))
    inputs[:, 0] += separation * (labels - 0.5)
    return inputs, labels


def small_net(*middle):
    return nn.Sequential(nn.Linear(20, 32), *middle, nn.ReLU(), nn.Linear(32, 2))


def take_step(model, optimizer, inputs, labels):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(inputs), labels).backward()
    optimizer.step()


def error(model, inputs, labels):
    with torch.no_grad():
        return float((model.eval()(inputs).argmax(1) != labels).float().mean())


def value_of(summary, bound):
    return next(each["value"] for each in summary["bounds"] if each["id"] == bound)


def assert_refused(bound, reason):
    assert (bound.standing, bound.value) == ("not-applicable", None), bound
    assert reason in bound.reason
