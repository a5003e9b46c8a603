"""An ordinary PyTorch loop with a certificate by picking. The three lines that differ are marked."""

import gengap.torch  # added
import torch
from torch import Tensor, nn

SIZE, STEPS = 10_000, 2000


def two_gaussian_classes(size: int) -> tuple[Tensor, Tensor]:
    inputs, labels = torch.randn(size, 20), torch.randint(2, (size,))
    inputs[:, 0] += 4.0 * (labels - 0.5)
    return inputs, labels


def error(inputs: Tensor, labels: Tensor) -> float:
    return float((model(inputs).argmax(1) != labels).float().mean())


torch.manual_seed(0)
inputs, labels = two_gaussian_classes(SIZE)
model = nn.Sequential(nn.Linear(20, 32), nn.ReLU(), nn.Linear(32, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
batches = gengap.torch.Picker(model, inputs, labels, steps=STEPS, batch_size=64)  # in place of a DataLoader

for batch_inputs, batch_labels in batches:
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(batch_inputs), batch_labels)
    loss.backward()  # type: ignore[no-untyped-call]
    optimizer.step()

model.eval()
print(f"test error {error(*two_gaussian_classes(SIZE)):.4f}")
print(batches.certificate())  # added
