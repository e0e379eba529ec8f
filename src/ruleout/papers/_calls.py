"""The public calls: a paper's table, or the same protocol on your own losses and data."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ruleout import losses as named_losses
from ruleout._messages import check_choice, shown
from ruleout.errors import InputError
from ruleout.papers._bounds import run_bounds
from ruleout.papers._dataset import Dataset
from ruleout.papers._experiments import EXPERIMENTS, PROTOCOLS, Experiment, Plot, Settings, cells
from ruleout.papers._results import Results
from ruleout.papers._runs import MODELS, AnyLoss, label_process
from ruleout.papers._sweep import run_experiment

Names = str | Iterable[str]


def reproduce(
    table: str,
    *,
    dataset: Names | None = None,
    model: Names | None = None,
    labels: Names | None = None,
    loss: Names | None = None,
    decompose: Names | None = None,
    **settings: Any,
) -> Results:
    """Run one of the papers' tables or figures, or the part of it that the filters name.

    Args:
        table: Such as "gao2021-table1", "feng2020-main" or "bounds".
        dataset: Keep only the cells with this value, or one of several.
        model: The same, for models.
        labels: For kinds of label.
        loss: For losses.
        decompose: For decompositions.
        **settings: `data`: a folder with the data sets; by default they are downloaded.
            `out`: a folder for the results, from which a stopped sweep also goes on.
            `trials`, `epochs`: by default the paper's. `learning_rates`, `weight_decays`: the
            grid to search. `full_grid`: search both from 1e-6 to 1e-1. `pick_by`: "truth" or
            "ruled-out", the validation labels that pick epochs and settings; by default
            "ruled-out" under Feng et al.'s protocol. `seed`. `jobs`: processes on this machine.
            `scheduler`: a Dask scheduler's address. `device`. `verbose`: show progress.
    """
    check_choice("table", table, EXPERIMENTS)
    given = Settings.from_keywords(settings)
    if table == "bounds":
        dataset = dataset or "fashion-mnist"
    experiment = EXPERIMENTS[table].narrowed(
        {"dataset": dataset, "model": model, "labels": labels, "loss": loss, "decompose": decompose}
    )
    experiment = replace(experiment, protocol=given.apply(experiment.protocol))
    if table == "bounds":
        return run_bounds(experiment, given)
    return run_experiment(experiment, given, {}, {})


def sweep(
    dataset: str | Dataset | Iterable[str | Dataset],
    loss: str | AnyLoss | Iterable[str | AnyLoss] | Mapping[str, str | AnyLoss],
    *,
    model: Names = "linear",
    labels: Names = "uniform",
    protocol: str = "gao2021",
    **settings: Any,
) -> Results:
    """Put every combination of data set, model, labels and loss through a paper's protocol.

    Args:
        dataset: A name that `load_dataset` takes, your own `Dataset`, or several.
        loss: A loss's name, a loss from `ruleout.losses.get`, or your own function of logits
            (n, K) and a boolean mask (n, K) that returns the batch's mean. Or several, as a
            list, or as a dict whose keys name them.
        model: linear, mlp, resnet32 or densenet22, or several.
        labels: uniform, size=N, size=random, set1, set2 or set3, or several.
        protocol: "gao2021" reports the best epoch at one setting. "feng2020" picks from a grid
            by ruled-out labels, and reports the mean of the last 10 epochs.
        **settings: As for `reproduce`.

    Returns:
        The `Results`.

    Example:
        >>> from ruleout import papers
        >>> from sklearn.datasets import load_iris
        >>> X, truth = load_iris(return_X_y=True)
        >>> iris = papers.Dataset("iris", X[::2], truth[::2], X[1::2], truth[1::2])
        >>> results = papers.sweep(iris, ["log", "l-w"], epochs=2, trials=1)
        >>> sorted(results.trials["loss"])
        ['l-w', 'log']
    """
    check_choice("protocol", protocol, PROTOCOLS)
    given = Settings.from_keywords(settings)
    datasets = _by_name("data set", dataset, Dataset)
    losses = _by_name("loss", loss, type(None))
    models, kinds = list(_by_name("model", model, str)), list(_by_name("labels", labels, str))
    for name in models:
        check_choice("model", name, MODELS)
    for name in kinds:
        label_process(name)
    own_losses = {
        name: named_losses.get(one) if isinstance(one, str) else one for name, one in losses.items()
    }
    experiment = Experiment(
        "sweep",
        f"A sweep under the protocol of {protocol}",
        cells(list(datasets), models, kinds, [(name, "") for name in losses]),
        given.apply(PROTOCOLS[protocol]),
        (Plot("test-accuracy", "test_accuracy"), Plot("empirical-risk", "train_loss")),
    )
    own_data = {name: one for name, one in datasets.items() if isinstance(one, Dataset)}
    return run_experiment(experiment, given, own_data, own_losses)


def _by_name(what: str, given: Any, kind: type) -> dict[str, Any]:
    """One thing or several, by name. Only a loss may be a function, or be named by a dict."""

    def fits(one: object) -> bool:
        return isinstance(one, str | kind) or (what == "loss" and callable(one))

    if what == "loss" and isinstance(given, Mapping):
        named = [(str(name), one) for name, one in given.items()]
    else:
        several = list(given) if isinstance(given, Iterable) and not fits(given) else [given]
        named = [(_name(one), one) for one in several]
    if not named:
        raise InputError(f"Give at least one {what}.")
    for index, (name, one) in enumerate(named):
        if one is None or not fits(one):
            hint = " Wrap your own rows in ruleout.papers.Dataset." if kind is Dataset else ""
            raise InputError(f"{shown(one)} is no {what}.{hint}")
        if name in dict(named[:index]):
            hint = ", or name them in a dict" if what == "loss" else ""
            raise InputError(f"The {what} {shown(name)} comes twice. Drop one{hint}.")
    return dict(named)


def _name(one: Any) -> str:
    if isinstance(one, str):
        return one
    return str(getattr(one, "name", None) or getattr(one, "__name__", type(one).__name__))
