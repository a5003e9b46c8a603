"""Watches a model for what a certificate does not cover."""

import json
import operator
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .._native import Error

Tensors: TypeAlias = dict[str, Tensor]

# Initialising or loading a parameter writes to it a few times, and training does so at every step.
_MOST_WRITES_WHEN_FRESH = 8


def fault(kind: str, name: str | None) -> str:
    """A fault that concerns `name`, as the library reads it. With no name, there is none."""
    return json.dumps(None if name is None else {kind: name})


def whole(value: Any, name: str, least: int = 1, most: int = 10**9) -> int:
    try:
        if least <= operator.index(value) <= most:
            return operator.index(value)
    except TypeError:
        pass
    raise Error(f"{name} is {value!r}, and must be a whole number from {least} to {most}")


def seed_or_drawn(seed: int | None) -> int:
    """By default it comes from PyTorch's generator, so that `torch.manual_seed` fixes it."""
    return int(torch.randint(2**31, (), device="cpu")) if seed is None else whole(seed, "seed", 0, 2**63 - 1)


def parameters(model: nn.Module) -> Tensors:
    found: Tensors = dict(model.named_parameters())
    if any(isinstance(parameter, nn.UninitializedParameter) for parameter in found.values()):
        raise Error("the model has lazy layers; call it once on an input of zeros first")
    return found


def buffers(model: nn.Module) -> Tensors:
    """With the tensors that layers keep as plain attributes, which can hold what they learnt just as well."""
    found: Tensors = dict(model.named_buffers())
    for path, module in model.named_modules():
        plain = ((name, value) for name, value in vars(module).items() if isinstance(value, Tensor))
        found.update((f"{path}.{name}".lstrip("."), value) for name, value in plain)
    return found


def everything(model: nn.Module) -> Tensors:
    return parameters(model) | buffers(model)


def bytes_of(tensor: Tensor) -> NDArray[np.uint8]:
    flat = tensor.detach().to_dense().cpu().reshape(-1)
    # A view of bytes needs a stride of 1, which a tensor of one value may lack.
    flat = flat if flat.stride(0) == 1 else flat.clone(memory_format=torch.contiguous_format)
    return flat.view(torch.uint8).numpy()


def copied(tensors: Tensors) -> Tensors:
    return {name: tensor.detach().clone() for name, tensor in tensors.items()}


def first_change(before: Mapping[str, Tensor], now: Mapping[str, Tensor]) -> str | None:
    """The name of a tensor that differs, or that only one side has."""
    for name in [*before, *now]:
        if name not in before or name not in now or not is_same(before[name], now[name]):
            return name
    return None


def is_same(before: Tensor, now: Tensor) -> bool:
    return before.dtype == now.dtype and torch.equal(before.to(now.device).to_dense(), now.to_dense())


def trained_before(model: nn.Module) -> str | None:
    """The name of a parameter that bears the marks of training."""
    for name, parameter in parameters(model).items():
        if parameter.grad is not None or parameter._version > _MOST_WRITES_WHEN_FRESH:
            return name
    return None


def coupling_layer(model: nn.Module) -> str | None:
    """The name of a batch norm that uses its batch's statistics even in eval mode."""
    for name, module in model.named_modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm) and module.running_mean is None:
            return str(name)
    return None
