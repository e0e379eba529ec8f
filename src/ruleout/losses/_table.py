"""The losses by name, with their options."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ruleout._labels.selection import checked_matrix
from ruleout._messages import check_choice, check_number, shown
from ruleout.errors import InputError
from ruleout.losses._batch import Batch
from ruleout.losses._formulas import BASES, FOR_ONE_LABEL, FOR_SETS, cpe_scores, own_base, unbiased

# A base loss's name stands for its unbiased risk.
_FUNCTIONS: dict[str, Callable[..., Tensor]] = BASES | {
    function.__name__.replace("_", "-"): function for function in FOR_SETS + FOR_ONE_LABEL
}
_RANGES = {
    "lam": ("0 or more", lambda value: value >= 0),
    "q": ("above 0 and at most 1", lambda value: 0 < value <= 1),
    "tau": ("1 or more", lambda value: value >= 1),
}
# Past this condition number, a matrix's inverse is mostly rounding error in float32.
_MAX_CONDITION = 1e6


def names() -> list[str]:
    """The names that `get` takes."""
    return list(_FUNCTIONS)


def option_names(name: str) -> list[str]:
    """The options of a named loss, `decompose` aside."""
    check_choice("loss", name, _FUNCTIONS)
    parameters = inspect.signature(_FUNCTIONS[name]).parameters
    return [one.removesuffix("_inverse") for one in parameters if one not in ("z", "batch")]


class Loss:
    """A loss with its constants. `get` builds one.

    Attributes:
        name: Its name.
        decompose: "before" or "after" for a one-label loss; None for a loss that takes sets.
    """

    def __init__(self, name: str, decompose: str | None, options: dict[str, Any]) -> None:
        self.name = name
        self.decompose = decompose
        self.options = options
        self._arguments = dict(options)
        if "Q" in options and "Q_inverse" in inspect.signature(_FUNCTIONS[name]).parameters:
            self._arguments["Q_inverse"] = _invert(self._arguments.pop("Q"), name)

    def __call__(self, logits: Tensor, ruled_out: Any) -> Tensor:
        """The mean loss of logits (n, K), where `ruled_out` (n, K) is true for a ruled-out class.

        Rows that rule out nothing don't count. A one-label loss counts a row once for each label.
        """
        z = self._class_first(logits)
        mask = torch.as_tensor(ruled_out if torch.is_tensor(ruled_out) else np.array(ruled_out))
        if mask.shape != logits.shape:
            raise InputError(
                f"ruled_out has shape {tuple(mask.shape)} and the logits {tuple(logits.shape)}. "
                "Pass a boolean n×K mask; torch.nn.functional.one_hot makes one from classes."
            )
        if mask.dtype != torch.bool and ((mask != 0) & (mask != 1)).any():
            raise InputError("ruled_out must hold booleans, or 0 and 1.")
        if (full := mask.bool().all(1)).any():
            raise InputError(f"Row {int(full.nonzero()[0])} of the batch rules out every class.")
        return self.on_batch(z, Batch(mask.T.to(z).contiguous()))

    def scores(self, logits: Tensor) -> Tensor:
        """Scores (n, K) whose largest is the prediction: the logits, for every loss but `cpe`."""
        return self.batch_scores(self._class_first(logits)).T

    def __repr__(self) -> str:
        return f"<Loss {self.name}>"

    def with_defaults(self, **options: Any) -> "Loss":
        """A copy with those of the options that it takes and wasn't given. None sets nothing."""
        unset = set(option_names(self.name)) - set(self.options)
        added = get(self.name, **{key: options[key] for key in unset & set(options)}).options
        return Loss(self.name, self.decompose, self.options | added)

    def to(self, device: torch.device | None) -> "Loss":
        """A copy with its tensors on the device, so that no step waits for the host."""
        moved = copy.copy(self)
        moved._arguments = {
            name: value.to(device, torch.float32) if torch.is_tensor(value) else value
            for name, value in self._arguments.items()
        }
        return moved

    def on_batch(self, z: Tensor, batch: Batch) -> Tensor:
        """Each run's loss, from class-first logits (..., K, B). Nothing is checked."""
        if self.name in BASES:
            return unbiased(z, batch, base=partial(BASES[self.name], **self._arguments))
        return _FUNCTIONS[self.name](z, batch, **self._arguments)

    def batch_scores(self, z: Tensor) -> Tensor:
        """As `scores`, for class-first logits."""
        return cpe_scores(z, **self._arguments) if self.name == "cpe" else z

    @property
    def is_builtin(self) -> bool:
        """Whether no function of the user's takes part."""
        return self.options.get("base") in (None, *BASES.values())

    def check_classes(self, n_classes: int) -> None:
        """Refuse options that are for another number of classes."""
        for option, value in self.options.items():
            if torch.is_tensor(value) and len(value) != n_classes:
                raise InputError(f"{option} is for {len(value)} classes, not {n_classes}.")

    def _class_first(self, logits: Tensor) -> Tensor:
        if not torch.is_tensor(logits) or logits.ndim != 2 or logits.shape[1] < 2:
            raise InputError("The logits must be a tensor of shape (n, K), with K of 2 or more.")
        self.check_classes(logits.shape[1])
        return logits.T.to(torch.promote_types(logits.dtype, torch.float32))


def get(name: str, *, decompose: str = "after", **options: Any) -> Loss:
    """A loss by name, to call as `loss(logits, ruled_out)` in any PyTorch loop.

    Args:
        name: One of `names()`.
        decompose: How a one-label loss takes sets. "after" expands each batch. "before" tells
            ruleout's trainer to expand the training set and then shuffle; a single call gives
            the same value either way.
        **options: `base` (`unbiased`, `l-uw`, `l-w`): "cce", "mae", "mse", "gce", "phuber", or a
            function of logits (n, K) and classes (n,) that returns a loss a row. `lam` (`l-w`).
            `q` (`gce`). `tau` (`phuber`). `Q` (`forward`, `cpe`, `likelihood`, `free`, `nn`, `ga`):
            the selection matrix. `shares` (`free`, `nn`, `ga`): each label's share of the training
            set, by default of the batch. `priors` (`scarce`): the classes' shares, or equal ones.

    Returns:
        The `Loss`.

    Example:
        >>> import torch, ruleout
        >>> logits, ruled_out = torch.zeros(1, 4), torch.tensor([[True, False, False, False]])
        >>> round(ruleout.losses.get("likelihood")(logits, ruled_out).item(), 3)  # −log ¾
        0.288
    """
    known = option_names(name)
    check_choice("decomposition", decompose, ["before", "after"])
    for option in options:
        check_choice(f"{name} option", option, [*known, "decompose"])
    given = {key: _check_option(key, value) for key, value in options.items() if value is not None}
    return Loss(name, decompose if _FUNCTIONS[name] in FOR_ONE_LABEL else None, given)


def _check_option(name: str, value: Any) -> Any:
    """Check a user's option, and convert it to the form that the loss functions take."""
    if name == "base":
        if callable(value):
            return partial(own_base, value)
        check_choice("base loss", value, BASES)
        return BASES[value]
    if name in _RANGES:
        check_number(f"The option {name}", value, *_RANGES[name])
        return float(value)
    try:
        array = np.array(value.detach().cpu().numpy() if torch.is_tensor(value) else value, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The option {name} must hold numbers, not {shown(value)}.") from error
    if name == "Q":
        return torch.from_numpy(checked_matrix(array, np.arange(len(np.atleast_1d(array)))))
    if array.ndim != 1 or not (array >= 0).all() or not abs(array.sum() - 1) <= 0.02:
        raise InputError(f"The option {name} takes one share a class, and they must sum to 1.")
    return torch.from_numpy(array)


def _invert(matrix: Tensor, loss: str) -> Tensor:
    if not torch.linalg.cond(matrix) < _MAX_CONDITION:
        raise InputError(
            f"The loss {loss} needs the inverse of the selection matrix, and this one has none: "
            "a row is a mix of the others. Use the loss forward or likelihood, which need none."
        )
    return torch.linalg.inv(matrix)
