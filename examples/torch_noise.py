"""An ordinary PyTorch loop with a certificate by noise. The three lines that it adds are marked."""

import gengap.torch  # added
import torch
from torch import Tensor, nn

SIZE, STEPS = 10_000, 2000


def two_gaussian_classes(size: int) -> tuple[Tensor, Tensor]:
    inputs, labels = torch.randn(size, 20), torch.randint(2, (size,))
    inputs[:, 0] += 3.0 * (labels - 0.5)
    return inputs, labels


def error(inputs: Tensor, labels: Tensor) -> float:
    return float((model(inputs).argmax(1) != labels).float().mean())


torch.manual_seed(0)
inputs, labels = two_gaussian_classes(SIZE)
model = nn.Sequential(nn.Linear(20, 32), nn.ReLU(), nn.Linear(32, 2))
optimizer: torch.optim.Optimizer = torch.optim.Adam(model.parameters(), lr=0.001)
optimizer = gengap.torch.SGLD(model, optimizer, steps=STEPS, noise_std=0.004, out="runs/torch")  # added
scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, STEPS)

for rows in torch.randint(SIZE, (STEPS, 64)):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(inputs[rows]), labels[rows])
    loss.backward()  # type: ignore[no-untyped-call]
    optimizer.step()
    scheduler.step()

model.eval()
print(f"test error {error(*two_gaussian_classes(SIZE)):.4f}")
print(optimizer.certificate(train_error=error(inputs, labels), train_size=SIZE))  # added
