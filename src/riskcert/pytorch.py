"""The gradient certificate for a PyTorch module. It needs the extra `riskcert[torch]`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.func import functional_call, grad_and_value, vmap

from riskcert.api.gradients import certify_gradient
from riskcert.api.inputs import check_number
from riskcert.arrays import Floats
from riskcert.certificates.gradient import GradientCertificate
from riskcert.errors import InputError

# A loader's batch is cut so that its gradients hold no more numbers than this, or else one row.
_GRADIENT_ENTRIES = 2**21
# So many rows of each batch are also run together, to see that they do not affect one another.
_CHECKED_ROWS = 64


def certify_module(
    module: Any, loss: Callable[[Any, Any], Any], batches: Iterable[Any], bound: float, *,
    weight_decay: float = 0.0, confidence: float = 0.95, clip: bool = False, pl_constant: float | None = None,
) -> GradientCertificate:  # fmt: skip
    """`certify_gradient` for the risk: mean loss + (weight_decay/2)|trainable parameters|^2.

    The first three arguments are those of `per_example_gradients`. `bound` is for the loss's gradient alone.
    """
    penalty_gradient = None
    if weight_decay:
        flat = torch.cat([parameter.flatten() for parameter in _trainable(module).values()])
        penalty_gradient = check_number("weight_decay", weight_decay) * flat.cpu().double().numpy()
    return certify_gradient(
        per_example_gradients(module, loss, batches), bound,
        confidence=confidence, clip=clip, pl_constant=pl_constant, penalty_gradient=penalty_gradient,
    )  # fmt: skip


def per_example_gradients(
    module: Any, loss: Callable[[Any, Any], Any], batches: Iterable[Any]
) -> Iterator[Floats]:
    """Arrays (rows, trainable parameters) of the gradients of loss(module(input), target), in eval mode.

    Args:
        loss: a function such as `torch.nn.functional.cross_entropy`. On a batch it must give the mean or
            the sum of what it gives on each row alone, and it must not read the parameters.
        batches: pairs (inputs, targets) of tensors, such as a DataLoader yields.
    """
    parameters = _trainable(module)
    device = next(iter(parameters.values())).device
    step = max(1, _GRADIENT_ENTRIES // sum(parameter.numel() for parameter in parameters.values()))

    def one_loss(values: dict[str, Any], example: Any, target: Any) -> Any:
        value = loss(functional_call(module, values, (example[None],)), target[None])
        if value.numel() != 1:
            raise InputError(f"loss gave shape {tuple(value.shape)} for one row; it must give one number.")
        return value.sum()

    gradients = vmap(grad_and_value(one_loss), in_dims=(None, 0, 0))
    for batch in batches:
        if not isinstance(batch, tuple | list) or len(batch) != 2 or len(batch[0]) != len(batch[1]):
            raise InputError("Each batch must be a pair (inputs, targets) of equal length, as in [(X, y)].")
        alone: list[float] = []
        for first in range(0, len(batch[0]), step):
            inputs, targets = (torch.as_tensor(part[first : first + step], device=device) for part in batch)
            with _evaluating(module), torch.no_grad():
                parts, values = gradients(parameters, inputs, targets)
                flat = torch.cat([part.reshape(len(inputs), -1) for part in parts.values()], dim=1)
            alone += values[: _CHECKED_ROWS - len(alone)].tolist()
            yield flat.cpu().to(torch.promote_types(flat.dtype, torch.float32)).numpy()
        if alone:
            inputs, targets = (torch.as_tensor(part[: len(alone)], device=device) for part in batch)
            _check_loss(module, loss, inputs, targets, alone)


def _check_loss(
    module: Any, loss: Callable[[Any, Any], Any], inputs: Any, targets: Any, alone: list[float]
) -> None:
    """Refuse a loss whose gradient on single rows would silently be that of another risk."""
    parameters = _trainable(module)
    with _evaluating(module), torch.no_grad():
        outputs = functional_call(module, parameters, (inputs,))
    with torch.enable_grad():
        value = loss(outputs, targets.detach())
    if value.requires_grad:
        raise InputError(
            "loss reads trainable parameters itself, and that part would be missed. Give a penalty as "
            "weight_decay, and set requires_grad=False on any parameters of the loss's own."
        )
    together, total = float(value.double().sum()), sum(alone)
    coarsest = max(torch.finfo(each.dtype).eps for each in (value, *parameters.values()))
    rounding = max(2e-3, 4 * coarsest) * (sum(map(abs, alone)) + 1e-2 * len(alone))
    if abs(together - total) > rounding and abs(together * len(alone) - total) > rounding:
        raise InputError(
            f"loss gives {together:.6g} on {len(alone)} rows together, which is neither the mean nor the sum "
            f"({total:.6g}) of its values on each alone. With class weights or ignored targets, use "
            "reduction='sum'. No layer may mix the rows of a batch."
        )


def _trainable(module: Any) -> dict[str, Any]:
    parameters = {name: value.detach() for name, value in module.named_parameters() if value.requires_grad}
    if not parameters:
        raise InputError("module has no trainable parameters. Set requires_grad on those to be judged.")
    return parameters


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Dropout and batch statistics would make a row's gradient depend on more than that row."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, training in modes.items():
            part.training = training
