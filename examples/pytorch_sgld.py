"""Trains a small net with SGLD in PyTorch, and writes a log that `gengap bounds` reads.

Usage: python pytorch_sgld.py [TRACE.csv]. It prints the command to run next.
`gengap run pytorch_sgld.toml` does the same training in gengap.
"""

import csv
import shlex
import sys

import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

N, TEST_SIZE, STEPS, BATCH_SIZE, WEIGHT_DECAY = 10_000, 10_000, 2_000, 64, 0.01


def two_gaussian_classes(size: int) -> tuple[torch.Tensor, torch.Tensor]:
    inputs, labels = torch.randn(size, 20), torch.randint(2, (size,))
    inputs[:, 0] += 3.0 * (labels - 0.5)
    return inputs, labels


torch.manual_seed(0)
# The drift is a small difference of weights, which f32 would blur.
torch.set_default_dtype(torch.float64)
path = sys.argv[1] if len(sys.argv) > 1 else "trace.csv"
train, test = two_gaussian_classes(N), two_gaussian_classes(TEST_SIZE)
model = torch.nn.Sequential(torch.nn.Linear(20, 32), torch.nn.ReLU(), torch.nn.Linear(32, 2))

# The certificate needs both schedules before training starts.
step_size = 0.04 * (1 - torch.arange(STEPS) / STEPS)
noise_std = torch.full((STEPS,), 0.002)
# survival[k] is the share of step k that weight decay leaves at the end, and noise_left[k] the variance still to come.
kept = torch.cat([1 - step_size[1:] * WEIGHT_DECAY, torch.ones(1)])
survival = kept.flip(0).cumprod(0).flip(0)
final_std = survival * noise_std
noise_left = final_std.square().flip(0).cumsum(0).flip(0)

# Any optimizer may stand here: the certificate is charged for whatever update it really makes.
optimizer = torch.optim.SGD(model.parameters(), weight_decay=WEIGHT_DECAY)

weights = parameters_to_vector(model.parameters()).detach()
r = torch.zeros_like(weights)
log_ratio = 0.0
with open(path, "w", newline="") as file:
    log = csv.writer(file)
    log.writerow(["step", "step_size", "noise_std", "loss", "grad_norm", "drift_norm", "log_ratio"])
    for k in range(STEPS):
        rows = torch.randperm(N)[:BATCH_SIZE]
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(train[0][rows]), train[1][rows])
        loss.backward()  # type: ignore[no-untyped-call]
        gradient = parameters_to_vector(p.grad for p in model.parameters() if p.grad is not None)
        optimizer.param_groups[0]["lr"] = float(step_size[k])
        optimizer.step()

        # The drift is all of the update but weight decay. The noise is drawn only after it.
        updated = parameters_to_vector(model.parameters()).detach()
        drift = ((1 - step_size[k] * WEIGHT_DECAY) * weights - updated) / step_size[k]
        noise = torch.randn_like(weights)
        weights = updated + noise_std[k] * noise
        vector_to_parameters(weights.clone(), model.parameters())

        # The order matters: r takes in this step's drift before it meets this step's noise.
        r += survival[k] * step_size[k] / noise_left[k] * drift
        shift = final_std[k] * r
        log_ratio += float(shift @ (shift / 2 - noise))

        # The running sum certifies nothing until the last step, so only that row gets it.
        row = [k, float(step_size[k]), float(noise_std[k]), loss.item(), float(gradient.norm()), float(drift.norm())]
        log.writerow([*row, log_ratio if k == STEPS - 1 else ""])

train_error, test_error = (float((model(x).argmax(1) != y).double().mean()) for x, y in (train, test))
print(
    f"gengap bounds {shlex.quote(path)} --train-size {N} --batch-size {BATCH_SIZE} --sampler uniform",
    f"--weight-decay {WEIGHT_DECAY} --parameters {len(weights)}",
    f"--train-error {train_error} --test-error {test_error} --test-size {TEST_SIZE}",
)
