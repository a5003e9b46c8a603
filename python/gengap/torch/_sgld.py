"""Adds noise to any optimizer's steps, and keeps the books of `sgld-certificate`."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from .._native import Error, NoiseAccount, noise_seed
from .._settings import StrPath
from . import _watch
from ._bound import Bound

Schedule: TypeAlias = float | Iterable[float] | Callable[[int], float]

_STEPS_BETWEEN_PRECISION_CHECKS = 64


def _each_step(schedule: Any, steps: int, name: str) -> list[float]:
    if callable(schedule):
        return [float(schedule(step)) for step in range(steps)]
    try:
        values = torch.as_tensor(schedule, dtype=torch.float64, device="cpu").expand(steps)
    except (TypeError, ValueError, RuntimeError):
        raise Error(f"{name} must be a number, {steps} numbers, or a function of the step") from None
    return list(values.tolist())


def _has_stepped(optimizer: Optimizer) -> bool:
    # Adagrad has state from the start.
    return any(state and state.get("step", 1) != 0 for state in optimizer.state.values())


class SGLD(Optimizer):
    """Wraps an `optimizer` of `model`, and follows each of its `steps` with Gaussian noise on every trained weight.

    `noise_std` is a number, one for each step, or a function of the step, and is read at once. So is `shrinkage`, the
    share of the weights that weight decay takes at a step, which the certificate is then not charged for. Any value
    is sound; by default it is `lr * weight_decay` for SGD and AdamW without a scheduler, and otherwise 0.

    With `out`, the run gets a new folder there. `pretrained=True` vouches that earlier training saw none of the examples.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: Optimizer,
        *,
        steps: int,
        noise_std: Schedule,
        shrinkage: Schedule | None = None,
        seed: int | None = None,
        out: StrPath | None = None,
        pretrained: bool = False,
    ) -> None:
        # Optimizer.__init__ is left out, since the groups, the state and the hooks are the wrapped one's.
        self.optimizer = optimizer
        self._model = model
        self._guesses_shrinkage = shrinkage is None
        self._trained = self._named_weights()
        if len({(weights.device, weights.dtype) for weights in self._trained.values()}) != 1:
            raise Error("the optimizer must train some parameters, all of one type and on one device")
        first = next(iter(self._trained.values()))
        if not first.is_floating_point():
            raise Error(f"the parameters are {first.dtype}, and must be real")
        self._frozen = _watch.copied(self._other_parameters())
        self._buffers = _watch.copied(_watch.buffers(model))

        # Flat vectors with a view for each parameter: the weights as the last step left them, `r`, and the noise.
        sizes = [weights.numel() for weights in self._trained.values()]
        dtype = torch.promote_types(first.dtype, torch.float32)
        self._last, self._moves, self._noise = (
            torch.zeros(sum(sizes), dtype=dtype, device=first.device) for _ in range(3)
        )
        self._views = [
            (name, weights, last.view(weights.shape), noise.view(weights.shape))
            for (name, weights), last, noise in zip(
                self._trained.items(), torch.split(self._last, sizes), torch.split(self._noise, sizes), strict=True
            )
        ]
        for _, weights, last, _ in self._views:
            last.copy_(weights.detach())

        steps = _watch.whole(steps, "steps", most=10**8)
        seed = _watch.seed_or_drawn(seed)
        start = [_watch.bytes_of(each) for each in (self._trained | self._frozen | self._buffers).values()]
        self._generator = torch.Generator(first.device).manual_seed(noise_seed(seed, start))
        self._logs = out is not None
        stds = _each_step(noise_std, steps, "noise_std")
        shares = _each_step(0.0 if shrinkage is None else shrinkage, steps, "shrinkage")
        self._account = NoiseAccount(stds, shares, seed, self._config(stds), sum(sizes), out)
        if _has_stepped(optimizer):
            self._account.refuse(json.dumps("used-optimizer"))
        if not pretrained and (name := _watch.trained_before(model)):
            self._account.refuse(_watch.fault("trained-before", name))

    def __getattr__(self, name: str) -> Any:
        # A GradScaler must unscale the gradients itself, since it would tell only the wrapper of the scale.
        if name in ("optimizer", "_opt_called", "_step_supports_amp_scaling"):
            raise AttributeError(name)
        return getattr(self.optimizer, name)

    def __reduce__(self) -> Any:
        raise Error("save the wrapper's state_dict(), and not the wrapper itself")

    @property
    def folder(self) -> Path | None:
        """The run's folder, from the first step on."""
        return self._account.folder()

    def _named_weights(self) -> _watch.Tensors:
        names: dict[int, str] = {id(parameter): name for name, parameter in _watch.parameters(self._model).items()}
        held = [weights for group in self.optimizer.param_groups for weights in group["params"]]
        return {names.get(id(it), f"parameter {at}"): it for at, it in enumerate(held) if it.requires_grad}

    def _other_parameters(self) -> _watch.Tensors:
        noised = {id(weights) for weights in self._trained.values()}
        every = _watch.parameters(self._model) | self._named_weights()
        return {name: parameter for name, parameter in every.items() if id(parameter) not in noised}

    def _config(self, noise_std: list[float]) -> str:
        """What the report tells runs apart by."""
        group = self.optimizer.param_groups[0]
        settings = {"kind": type(self.optimizer).__name__.lower(), "steps": len(noise_std), "noise_std": noise_std[0]}
        for ours, theirs in [("step_size", "lr"), ("momentum", "momentum"), ("weight_decay", "weight_decay")]:
            if group.get(theirs) is not None:
                settings[ours] = float(group[theirs])
        shapes = [list(weights.shape) for weights in self._trained.values()]
        model = {"kind": type(self._model).__name__, "loss": "zero-one", "shapes": shapes}
        return json.dumps({"name": "pytorch", "model": model, "optimizer": settings}).replace("NaN", "null")

    def _usual_shrinkage(self) -> float:
        groups = self.optimizer.param_groups
        if not isinstance(self.optimizer, torch.optim.SGD | torch.optim.AdamW) or "initial_lr" in groups[0]:
            return 0.0
        return min(0.5, *(float(group["lr"]) * group["weight_decay"] for group in groups))

    def _moved_outside(self) -> str | None:
        for name, weights, last, _ in self._views:
            if weights.device != last.device or not torch.equal(weights.to(last.dtype), last):
                return name
        return None

    def _check_precision(self) -> None:
        numbers = torch.finfo(next(iter(self._trained.values())).dtype)
        self._account.check_precision(numbers.eps / 2 * float(self._last.abs().max().clamp(min=numbers.tiny)))

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Takes the wrapped optimizer's step, charges it to the certificate, and then adds the noise."""
        done = self._account.steps_done()
        if done == 0 and self._guesses_shrinkage:
            self._account.shrink_by(self._usual_shrinkage())
        shrinkage, share, noise_std = self._account.terms()
        if name := self._moved_outside():
            self._account.refuse(_watch.fault("changed-outside-step", name))
        loss = self.optimizer.step() if closure is None else self.optimizer.step(closure)
        with torch.no_grad():
            # `_last` holds the move until the noise is added.
            if shrinkage:
                self._last.mul_(1 - shrinkage)
            for _, weights, last, _ in self._views:
                last.sub_(weights)
            self._moves.add_(self._last, alpha=share)
            norms = self._norms() if self._logs else []
            self._noise.normal_(generator=self._generator)
            sums = [self._moves.dot(self._moves), self._moves.dot(self._noise), *norms]
            for _, weights, last, noise in self._views:
                last.copy_(weights.add_(noise, alpha=noise_std))
            measured = [*torch.stack(sums).tolist(), 0.0, 0.0][:4]
        self._account.enter(float(self.optimizer.param_groups[0].get("lr") or 0.0), measured)
        if done % _STEPS_BETWEEN_PRECISION_CHECKS == 0:
            self._check_precision()
        return loss

    def _norms(self) -> list[Tensor]:
        """Of the gradient, and of the move."""
        squared = self._last.new_zeros(())
        for weights in self._trained.values():
            if weights.grad is not None:
                gradient = weights.grad.to_dense().reshape(-1).to(squared.dtype)
                squared += gradient.dot(gradient)
        return [squared.sqrt(), self._last.dot(self._last).sqrt()]

    def certificate(
        self,
        *,
        train_error: float | Tensor,
        train_size: int,
        delta: float = 0.05,
        trials: float = 1,
        test_error: float | Tensor | None = None,
        test_size: int | None = None,
    ) -> Bound:
        """The limit on the true error of the present weights, which holds with probability 1 - `delta`.

        `train_error` is their 0-1 error, in eval mode, on all `train_size` examples that the loop could draw on, which
        must be independent. `trials` counts the settings and seeds tried on those. A test error can only refute it.
        """
        train = float(train_error), _watch.whole(train_size, "train_size")
        test = None if test_error is None else (float(test_error), _watch.whole(test_size, "test_size"))
        self._check_precision()
        found = [
            ("changed-outside-step", self._moved_outside()),
            ("unnoised", _watch.first_change(self._frozen, self._other_parameters())),
            ("buffer-changed", _watch.first_change(self._buffers, _watch.buffers(self._model))),
            ("couples-examples", _watch.coupling_layer(self._model)),
        ]
        fault = next((_watch.fault(kind, name) for kind, name in found if name is not None), "null")
        return Bound.from_json(self._account.certificate(train, test, delta, trials, fault))

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.optimizer.zero_grad(set_to_none)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        raise Error("a parameter that joins later would have no noise; give it to the optimizer before wrapping that")

    def state_dict(self) -> dict[str, Any]:
        """The wrapped optimizer's state, with the certificate's books and the noise's place."""
        return {
            "optimizer": self.optimizer.state_dict(),
            "account": self._account.state(),
            "last": self._last.clone(),
            "moves": self._moves.clone(),
            "generator": self._generator.get_state(),
            "frozen": self._frozen,
            "buffers": self._buffers,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Goes on from a `state_dict`. The model must be given the weights that were saved with it."""
        if "account" not in state_dict or state_dict["last"].shape != self._last.shape:
            raise Error("the state is not that of an SGLD wrapper for this model")
        self._account.restore(state_dict["account"])
        self.optimizer.load_state_dict(state_dict["optimizer"])
        self._last.copy_(state_dict["last"])
        self._moves.copy_(state_dict["moves"])
        self._generator.set_state(state_dict["generator"].cpu())
        self._frozen = state_dict["frozen"]
        self._buffers = state_dict["buffers"]
