"""The losses by name."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ruleout._messages import check_choice, did_you_mean, shown
from ruleout.errors import InputError
from ruleout.losses import _baselines, _feng2020, _gao2021, _later, _likelihood
from ruleout.losses._bases import BASES
from ruleout.losses._batch import Batch
from ruleout.losses._options import checked_option

_FOR_SETS: dict[str, Callable[..., Tensor]] = {
    "cce": _feng2020.cce,
    "mae": _feng2020.mae,
    "mse": _feng2020.mse,
    "gce": _feng2020.gce,
    "phuber": _feng2020.phuber,
    "unbiased": _feng2020.unbiased,
    "exp": _feng2020.exp,
    "log": _feng2020.log,
    "scarce": _later.scarce,
    "proden": _later.proden,
    "pocr": _later.pocr,
    "likelihood": _likelihood.likelihood,
}
_FOR_ONE_LABEL: dict[str, Callable[..., Tensor]] = {
    "l-uw": _gao2021.l_uw,
    "l-w": _gao2021.l_w,
    "forward": _baselines.forward,
    "pc": _baselines.pc,
    "ova": _baselines.ova,
    "free": _baselines.free,
    "nn": _baselines.nn,
    "ga": _baselines.ga,
    "scl-nl": _later.scl_nl,
    "scl-exp": _later.scl_exp,
    "op": _later.op,
    "cpe": _later.cpe,
}
_FUNCTIONS = _FOR_SETS | _FOR_ONE_LABEL


def names() -> list[str]:
    """The names that `get` takes."""
    return list(_FUNCTIONS)


def option_names(name: str) -> list[str]:
    """The options of a named loss, `decompose` aside."""
    check_choice("loss", name, _FUNCTIONS)
    return list(inspect.signature(_FUNCTIONS[name]).parameters)[2:]


class Loss:
    """A loss with its constants. `get` builds one.

    Attributes:
        name: Its name.
        decompose: "before" or "after" for a one-label loss; None for a loss that takes sets.
    """

    def __init__(self, name: str, decompose: str | None, options: dict[str, Any]) -> None:
        self.name = name
        self.decompose = decompose
        self._options = options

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
            raise InputError(
                f"Row {int(full.nonzero()[0])} of the batch rules out every class. Correct it."
            )
        return self._of(z, Batch(mask.T.to(z).contiguous()))

    def scores(self, logits: Tensor) -> Tensor:
        """Scores (n, K) whose largest is the prediction: the logits, for every loss but `cpe`."""
        return self._scores(self._class_first(logits)).T

    def __repr__(self) -> str:
        return f"<Loss {self.name}>"

    def _with(self, **options: Any) -> "Loss":
        """A copy with those of the options that it takes and wasn't given. None sets nothing."""
        unset = set(option_names(self.name)) - set(self._options)
        added = get(self.name, **{key: options[key] for key in unset & set(options)})._options
        return Loss(self.name, self.decompose, self._options | added)

    def _of(self, z: Tensor, batch: Batch) -> Tensor:
        """Each run's loss, from class-first logits (..., K, B)."""
        return _FUNCTIONS[self.name](z, batch, **self._options)

    def _scores(self, z: Tensor) -> Tensor:
        return _later.cpe_scores(z, **self._options) if self.name == "cpe" else z

    def _is_ours(self) -> bool:
        """Whether no function of the user's takes part."""
        return self._options.get("base") in (None, *BASES.values())

    def _check_classes(self, n_classes: int) -> None:
        for option, value in self._options.items():
            if torch.is_tensor(value) and len(value) != n_classes:
                raise InputError(
                    f"The option {option} is for {len(value)} classes, but there are {n_classes}."
                )

    def _class_first(self, logits: Tensor) -> Tensor:
        if not torch.is_tensor(logits) or logits.ndim != 2 or logits.shape[1] < 2:
            raise InputError("The logits must be a tensor of shape (n, K), with K of 2 or more.")
        self._check_classes(logits.shape[1])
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
            `q` (`gce`). `tau` (`phuber`). `Q` (`forward`, `cpe`, `likelihood`): the selection
            matrix. `shares` (`free`, `nn`, `ga`): each label's share of the training set, by
            default of the batch. `priors` (`scarce`): the classes' shares, by default equal.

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
        if option not in known:
            raise InputError(
                f"The loss {name} has no option {shown(option)}.{did_you_mean(option, known)} "
                f"It takes: {', '.join([*known, 'decompose'])}."
            )
    given = {key: checked_option(key, value) for key, value in options.items() if value is not None}
    return Loss(name, decompose if name in _FOR_ONE_LABEL else None, given)
