"""Hands out batches of the examples that a model got wrong, and keeps the books of `sgd-compression`."""

import contextlib
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .._native import Error, PickAccount
from .._settings import as_json
from . import _watch
from ._bound import Bound


class Picker:
    """Takes a DataLoader's place: iterating gives up to `steps` batches of inputs and labels, on the model's device.

    `model` maps a batch of `inputs` to a score for each class, or to one score that is positive for class 1. `labels`
    count from 0. The loop may do anything with its batches, but must use the examples in no other way.

    `rounds`, `slices`, `most`, `margin` and `order` are those of a config's `[pick]`. Inputs that repeat count as
    mistakes, unless `duplicates="chance"` vouches that they are independent draws. `pretrained=True` vouches that
    earlier training saw none of the examples.
    """

    def __init__(
        self,
        model: nn.Module,
        inputs: Tensor | NDArray[Any],
        labels: Tensor | NDArray[Any],
        *,
        steps: int,
        batch_size: int = 64,
        rounds: int | None = None,
        slices: int | None = None,
        most: int | None = None,
        margin: float = 0.0,
        order: Literal["any", "worst"] = "any",
        duplicates: Literal["chance"] | None = None,
        seed: int | None = None,
        pretrained: bool = False,
    ) -> None:
        self._model = model
        try:
            self._inputs = torch.as_tensor(inputs).detach()
            self._labels = torch.as_tensor(labels)
        except (TypeError, ValueError, RuntimeError) as problem:
            raise Error(f"inputs and labels must be tensors or arrays of numbers: {problem}") from None
        if isinstance(inputs, np.ndarray) and self._inputs.is_floating_point():
            self._inputs = self._inputs.to(next((it.dtype for it in model.parameters()), self._inputs.dtype))
        if self._labels.ndim != 1 or self._inputs.shape[:1] != self._labels.shape:
            raise Error(
                f"inputs of shape {list(self._inputs.shape)} need one label each, not {list(self._labels.shape)}"
            )
        classes = self._labels.long()
        if not ((classes == self._labels) & (classes >= 0) & (classes < 2**31)).all():
            raise Error("the labels must be whole numbers from 0")
        if duplicates not in ("chance", None):
            raise Error(f'duplicates is {duplicates!r}, and must be "chance" or None')
        self._counts_repeats = duplicates is None
        self._steps = _watch.whole(steps, "steps")
        given = {"rounds": rounds, "slices": slices, "most": most, "margin": margin, "order": order}
        config = as_json({"pick": {key: value for key, value in given.items() if value is not None}}, "Picker")
        batch_size = _watch.whole(batch_size, "batch_size")
        self._account = PickAccount(self._steps, batch_size, config, classes.tolist(), _watch.seed_or_drawn(seed))
        if not pretrained and (name := _watch.trained_before(model)):
            self._account.refuse(_watch.fault("trained-before", name))
        # The model as it was when the loop was last entered or left, and the loop that is under way.
        self._expected = _watch.copied(_watch.everything(model))
        self._loop: object | None = None
        self._device = self._inputs.device

    def __len__(self) -> int:
        return self._steps

    @property
    def picked(self) -> Tensor:
        """The places of the picked examples, in the order of picking."""
        return torch.tensor(self._account.picked(), dtype=torch.long)

    def _changed_outside(self) -> str:
        changed = _watch.first_change(self._expected, _watch.everything(self._model))
        return _watch.fault("changed-outside-loop", changed)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        """A loop that was left goes on from where it was."""
        if self._account.is_done():
            raise Error(f"all {self._steps} batches were handed out; for more epochs, declare more steps")
        if (fault := self._changed_outside()) != "null":
            self._account.refuse(fault)
        self._loop = loop = object()
        with self._scoring():
            self._account.probe(self._score)
        try:
            while self._loop is loop and not self._account.is_done():
                if self._account.is_round_due():
                    with self._scoring():
                        self._account.pick(self._score)
                if batch := self._account.next_batch():
                    places = torch.tensor(batch, device="cpu")
                    yield self._inputs[places].to(self._device), self._labels[places].to(self._device)
        finally:
            # An iterator that was kept may end long after another has taken over.
            if self._loop is loop:
                self._expected, self._loop = _watch.copied(_watch.everything(self._model)), None

    @contextlib.contextmanager
    def _scoring(self) -> Iterator[None]:
        """Puts the model in eval mode, and sees that what it then scores leaves no trace."""
        self._device = next((it.device for it in self._model.parameters()), self._inputs.device)
        modes = [(module, module.training) for module in self._model.modules()]
        self._model.eval()
        before, generator = _watch.copied(_watch.everything(self._model)), torch.get_rng_state()
        try:
            with torch.no_grad():
                yield
            if name := _watch.first_change(before, _watch.everything(self._model)):
                self._account.refuse(_watch.fault("changed-in-scoring", name))
        finally:
            torch.set_rng_state(generator)
            for module, mode in modes:
                if module.training != mode:
                    module.train(mode)

    def _score(self, lanes: list[int]) -> NDArray[np.uint8]:
        """The bytes of the outputs for the examples at these places. A place of -1 stands for an input of zeros."""
        filled = [lane for lane, place in enumerate(lanes) if place >= 0]
        batch = self._inputs.new_zeros((len(lanes), *self._inputs.shape[1:]))
        batch[filled] = self._inputs[[lanes[lane] for lane in filled]]
        outputs = self._model(batch.to(self._device))
        if not isinstance(outputs, Tensor) or outputs.shape[:1] != batch.shape[:1] or outputs.ndim > 2:
            raise Error("the model must return one tensor, with a row of scores for each example")
        return _watch.bytes_of(outputs.float())

    def certificate(self, *, delta: float = 0.05, trials: float = 1) -> Bound:
        """The limit on the true error of the model in eval mode, which holds with probability 1 - `delta`.

        The examples must be independent. `trials` counts the settings and seeds that were tried on them.
        """
        if self._loop is not None:
            raise Error("the loop over the picker has not ended")
        inputs = _watch.bytes_of(self._inputs) if self._counts_repeats else None
        fault = self._changed_outside()
        with self._scoring():
            self._account.probe(self._score)
        with self._scoring():
            return Bound.from_json(self._account.certificate(self._score, inputs, delta, trials, fault))

    def state_dict(self) -> dict[str, Any]:
        """Take it at the end of a step, with the model's and the optimizer's."""
        model = _watch.copied(_watch.everything(self._model)) if self._loop is not None else self._expected
        return {"account": self._account.state(), "model": model}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Goes on from a `state_dict`. The model must be given the weights that were saved with it."""
        if state_dict.keys() != {"account", "model"}:
            raise Error("the state is not that of a Picker")
        self._account.restore(state_dict["account"])
        self._expected, self._loop = state_dict["model"], None
