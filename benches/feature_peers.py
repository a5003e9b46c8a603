"""What a user would write in place of each feature, for features.py to time. None of them logs or bounds anything."""

import json
import warnings
from itertools import pairwise
from pathlib import Path
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy.io import arff  # type: ignore[import-untyped]
from sklearn import linear_model, model_selection, neural_network  # type: ignore[import-untyped]
from torch import Tensor, nn
from torch.nn import functional


def read(path: Path) -> tuple[Any, Any]:
    """Inputs that are ready to train on, and labels. Like gengap, it looks for repeated rows."""
    if path.suffix == ".npz":
        inputs, labels = np.load(path).values()
    elif path.is_dir():
        files = sorted(path.glob("*/*.png"))
        inputs = np.stack([np.asarray(Image.open(file)) for file in files]).astype(np.float32) / 255
        labels = np.unique([file.parent.name for file in files], return_inverse=True)[1]
    else:
        readers: dict[str, Any] = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".xlsx": pd.read_excel}
        return encode(pd.DataFrame(arff.loadarff(path)[0]) if path.suffix == ".arff" else readers[path.suffix](path))
    len({row.tobytes() for row in inputs})
    return inputs, labels


def encode(table: pd.DataFrame) -> tuple[Any, Any]:
    features = table.drop(columns="label")
    features.duplicated()
    inputs = pd.get_dummies(features).to_numpy(np.float32)
    return (inputs - inputs.mean(0)) / inputs.std(0), table["label"].factorize()[0]


def train(config: dict[str, Any], examples: tuple[Any, Any]) -> None:
    """Follows those keys of a gengap config that features.py uses, and ends with the training error."""
    inputs, labels = torch.as_tensor(examples[0]), torch.as_tensor(examples[1]).long()
    widths = [inputs[0].numel(), *config["model"].get("hidden", [])]
    hidden = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.ReLU())]
    model = nn.Sequential(nn.Flatten(), *hidden, nn.Linear(widths[-1], int(labels.max()) + 1))
    settings, pick = config["optimizer"], config.get("pick")
    optimizer: Any = torch.optim.SGD(model.parameters(), settings["step_size"], settings.get("momentum", 0), fused=True)
    if settings["kind"] == "adam":
        optimizer = torch.optim.AdamW(model.parameters(), settings["step_size"], fused=True)
    is_picked = torch.full(labels.shape, pick is None)
    pool = is_picked.nonzero()[:, 0]
    for step in range(settings["steps"]):
        if pick and step % (period := settings["steps"] // pick["rounds"]) == 0:
            rows = torch.arange(step // period % pick["slices"], len(labels), pick["slices"])
            rows = rows[~is_picked[rows]]
            is_picked[rows] = margins(model, inputs[rows], labels[rows]) <= 0
            pool = is_picked.nonzero()[:, 0]
        rows = pool[torch.randint(len(pool), (settings["batch_size"],))]
        batch = augmented(inputs[rows], **config["augment"]) if "augment" in config else inputs[rows]
        optimizer.zero_grad()
        loss: Any = functional.cross_entropy(model(batch), labels[rows])
        loss.backward()
        optimizer.step()
    margins(model, inputs, labels)
    if "measure" in config:
        measure(model, inputs, labels)


@torch.no_grad()
def margins(model: nn.Module, inputs: Tensor, labels: Tensor) -> Tensor:
    scores: Tensor = model(inputs)
    return scores.gather(1, labels[:, None])[:, 0] - scores.scatter(1, labels[:, None], -torch.inf).amax(1)


def augmented(images: Tensor, shift: int, warp: float) -> Tensor:
    """The whole batch at once, which is several times as fast as torchvision's transforms of one image."""
    images = images.reshape(len(images), -1, *images.shape[-2:])
    reach = torch.tensor([warp, warp, 2 * shift / images.shape[-1]])
    maps = torch.eye(2, 3) + reach * (2 * torch.rand(len(images), 2, 3) - 1)
    return functional.grid_sample(images, functional.affine_grid(maps, list(images.shape), False), align_corners=False)


@torch.no_grad()
def measure(model: nn.Module, inputs: Tensor, labels: Tensor) -> None:
    """The two measures that cost anything: spectral norms, and flatness by bisection to 1%."""
    weights = [each.clone() for each in model.parameters()]
    for matrix in weights[::2]:
        torch.linalg.matrix_norm(matrix, 2)
    error = (margins(model, inputs, labels) <= 0).float().mean()

    def noisy_error(deviation: float) -> Tensor:
        for noisy, weight in zip(model.parameters(), weights, strict=True):
            noisy.normal_(0, deviation).add_(weight)
        rows = torch.randint(len(labels), (256,))
        return (margins(model, inputs[rows], labels[rows]) <= 0).float().mean()

    low, high = 1e-4, 10.0
    while high > 1.01 * low:
        middle = (low * high) ** 0.5
        is_flat = sum(noisy_error(middle) for _ in range(32)) / 32 <= error + 0.1
        low, high = (middle, high) if is_flat else (low, middle)


def certify(path: Path) -> None:
    """`certify`'s search for the best test-set bound, and none of its other two, in scikit-learn with early stopping."""
    warnings.simplefilter("ignore")
    inputs, labels = read(path)
    nets = [neural_network.MLPClassifier(each, early_stopping=True) for each in [(128,), (128, 128), (256, 256)]]
    for share in [0.25, 0.25, 0.25, 0.7]:
        rest, test, rest_labels, test_labels = model_selection.train_test_split(inputs, labels, test_size=share)
        fit, held, fit_labels, held_labels = model_selection.train_test_split(rest, rest_labels, test_size=0.2)
        models = [linear_model.LogisticRegression(), *nets]
        best = max(models, key=lambda model: model.fit(fit, fit_labels).score(held, held_labels))
        best.fit(rest, rest_labels).score(test, test_labels)


def report(folder: Path) -> None:
    """Reads every run's results, and draws with Matplotlib as many figures as gengap's report has."""
    runs = [path.parent for path in folder.glob("*/summary.json")]
    results = pd.json_normalize([json.loads((run / "summary.json").read_text()) for run in runs])
    results.to_csv(folder / "peer.csv")
    curves = [pd.read_csv(run / "evals.csv") for run in runs]
    for _ in folder.glob("**/*.svg"):
        figure = matplotlib.figure.Figure()
        axes = figure.add_subplot()
        for curve in curves[:8]:
            axes.plot(curve["step"], curve["train_error"])
        figure.savefig(folder / "peer.figure", format="svg")
