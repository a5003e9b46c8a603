"""Works out every measure of a run again from what `gengap export` wrote, and prints them as JSON.

Its arguments are the archives of two repeats, and the first one's folder.
"""

import json
import math
import sys

import numpy as np
import torch
import torch.nn.functional as F

saved, repeat = np.load(sys.argv[1]), np.load(sys.argv[2])
x, y = torch.tensor(saved["x_train"]).double(), torch.tensor(saved["y_train"])
n = len(y)


def folded(archive, when):
    """Each layer's weights and bias. In the tests' nets, norm `i` follows convolution `i`."""
    own = {name.removeprefix(when + "."): torch.tensor(archive[name]).double() for name in archive if when in name}
    layers = []
    while (weight := own.get(f"layers.{len(layers)}.weight")) is not None:
        bias = own.get(f"layers.{len(layers)}.bias", torch.zeros(len(weight)))
        if f"norms.{len(layers)}.bias" in own:
            shift, mean, variance = (own[f"norms.{len(layers)}.{it}"] for it in ["bias", "running_mean", "running_var"])
            scale = (variance + 1e-5).rsqrt()
            weight, bias = weight * scale[:, None, None, None], (bias - mean) * scale + shift
        layers.append((weight, bias))
    return layers


def linear(weight, inputs, bias=None):
    if weight.dim() == 4:
        return F.conv2d(inputs, weight, bias, padding=1)
    return F.linear(inputs.flatten(1), weight, bias)


def forward(layers, inputs, activation=torch.relu, seen=None):
    for place, (weight, bias) in enumerate(layers):
        if seen is not None:
            seen.append(inputs.shape[1:])
        inputs = linear(weight, inputs, bias)
        inputs = F.max_pool2d(inputs, 2) if weight.dim() == 4 else inputs
        inputs = activation(inputs) if place + 1 < len(layers) else inputs
    return inputs


def error(layers):
    return (forward(layers, x).argmax(1) != y).double().mean().item()


last, first = folded(saved, "last"), folded(saved, "first")
shapes = []
scores = forward(last, x, seen=shapes)
margins = scores.gather(1, y[:, None])[:, 0] - scores.scatter(1, y[:, None], -math.inf).amax(1)
margin = np.percentile(margins, 10) ** 2
norms = [weight.square().sum().item() for weight, _ in last]
changes = [(now[0] - then[0]).square().sum().item() for now, then in zip(last, first)]
# Each layer's whole matrix, from what it makes of every unit input.
matrices = [linear(w, torch.eye(shape.numel()).double().view(-1, *shape)) for (w, _), shape in zip(last, shapes)]
spectra = [torch.linalg.matrix_norm(matrix.flatten(1), 2).item() ** 2 for matrix in matrices]
paths = forward([(w**2, b**2) for w, b in last], torch.ones_like(x[:1]), lambda values: values).sum().item()

low, high = 1e-4, 10.0
for _ in range(10):
    noise = math.sqrt(low * high)
    torch.manual_seed(0)
    noisy = np.mean([error([(w + noise * torch.randn_like(w), b) for w, b in last]) for _ in range(100)])
    low, high = (noise, high) if noisy <= error(last) + 0.1 else (low, noise)

trained = [name for name in saved if name.startswith("last.layers") or name.startswith("last") and "bias" in name]
complexities = {
    "parameters": sum(saved[name].size for name in trained),
    "norm": sum(norms),
    "distance": sum(changes),
    "inverse-margin": 1 / margin,
    "frobenius": math.prod(norms) / margin,
    "spectral": math.prod(spectra) / margin,
    "spectral-distance": math.prod(spectra) * sum(c / s for c, s in zip(changes, spectra)) / margin,
    "path-norm": paths / margin,
    "flatness": noise**-2,
    "flat-distance": sum(changes) / (4 * noise**2) + math.log(n / noise) + 10,
}
measures = {name: math.sqrt(value / n) for name, value in complexities.items()}

tested = torch.tensor(saved["x_test"]).double()
named = [forward(layers, tested).argmax(1) for layers in [last, folded(repeat, "last")]]
measures["disagreement"] = (named[0] != named[1]).double().mean().item()
evaluations = np.genfromtxt(sys.argv[3] + "/evals.csv", delimiter=",", names=True)
measures["steps-to-fit"] = evaluations["step"][evaluations["train_error"] <= 0.01][0]
if not any("norms" in name for name in saved):
    # The run ends with a step size near zero, so its last tenth stays near the final weights.
    def gradient(example, label):
        loss = torch.func.grad(lambda layers: F.cross_entropy(forward(layers, example[None]), label[None]))
        return torch.cat([part.flatten() for layer in loss(last) for part in layer])

    measures["gradient-variance"] = torch.vmap(gradient)(x, y).var(0, correction=0).sum().item()
print(json.dumps(measures))
