"""The families of learners, and which of them to try on the data at hand."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from ruleout._features.columns import Block, Matrix
from ruleout._features.views import Views
from ruleout._learners.protocol import MOST_CELLS, Options, Problem, Trained
from ruleout._learners.tree_library import can_grow_trees
from ruleout.errors import InputError

_FEWEST_ROWS_TO_COMPARE = 60
_FEWEST_ROWS_FOR_A_GRAPH, _FEWEST_UNLABELLED = 30, 200
_MANY_ROWS = 20_000


@dataclass(frozen=True)
class Traits:
    """What decides whether a family suits: the views, n labelled rows of k classes, and more."""

    views: Views
    n: int
    k: int
    unlabelled: int = 0

    @property
    def pixels(self) -> bool:
        """Whether the rows are pictures that no encoder reads."""
        return self.views.is_images and not self.views.embedded

    @property
    def rich(self) -> bool:
        """Whether there are the rows and the dense features for more than a linear model."""
        dense = self.views.has_table or self.views.embedded or self.views.columns.images
        return self.n >= _FEWEST_ROWS_TO_COMPARE and bool(dense)

    @property
    def many_pixels(self) -> bool:
        return self.pixels and self.n >= _MANY_ROWS

    @property
    def work(self) -> float:
        """About how many seconds a linear model takes on two cores."""
        return self.n * (self.k + 10) / 200_000


@dataclass(frozen=True)
class Family:
    """A learner on a view of the rows.

    Attributes:
        model: The value of `model=` that asks for it.
        name: What a summary calls it.
        learner: "module:function" in this folder. It is imported when it first trains.
        view: The attribute of `Views` that gives its features.
        seconds: About how long it takes on two cores, to share out a time limit.
        suits: Whether "auto" tries it.
        takes: Whether it is tried when its `model` is asked for.
        split: Whether it trains on one split and not on folds.
        follows: A cheaper family that stands trial for it, as it starts too slowly for its own.
    """

    model: str
    name: str
    learner: str
    view: str
    seconds: Callable[[Traits], float] = lambda data: 1
    suits: Callable[[Traits], bool] = lambda data: False
    takes: Callable[[Traits], bool] = lambda data: True
    split: bool = False
    follows: str | None = None

    def view_of(self, views: Views) -> Block:
        return getattr(views, self.view)

    def train(self, problem: Problem, x: Matrix) -> Trained:
        return pkgutil.resolve_name(f"{__package__}.{self.learner}")(problem, x)


def _linear(name: str, view: str, takes: Callable[[Traits], bool], cost: int = 1) -> Family:
    def suits(data: Traits) -> bool:
        return takes(data) and not (data.pixels and data.rich)

    return Family("linear", name, "linear:linear", view, lambda d: cost * d.work, suits, takes)


def _deep(model: str, name: str, suits: Callable[[Traits], bool] = lambda data: False) -> Family:
    learner = "networks:convolutional"
    return Family(model, name, learner, "images", lambda d: min(200, d.n / 100), suits, split=True)


def _suits_trees(data: Traits) -> bool:
    narrow = data.k <= 40 and data.views.columns.numbers.shape[1] <= 2000
    return data.rich and data.views.has_table and narrow and not data.pixels and can_grow_trees()


def _suits_kernel(data: Traits) -> bool:
    return data.rich and data.k <= 300 and not data.many_pixels


def _suits_graph(data: Traits) -> bool:
    """Where most rows have no label."""
    dense = data.views.has_table or data.views.embedded or data.views.columns.images
    few = _FEWEST_ROWS_FOR_A_GRAPH <= data.n < _MANY_ROWS and data.k <= 300
    return bool(dense) and few and data.unlabelled >= max(data.n, _FEWEST_UNLABELLED)


# Cheap families come first.
FAMILIES = (
    _linear("linear", "full", lambda d: not (d.views.embedded or d.views.is_sparse)),
    _linear("linear on embeddings", "full", lambda d: bool(d.views.embedded)),
    _linear("linear on terms", "sparse", lambda d: d.views.is_sparse, cost=10),
    Family(
        "auto",
        "linear",
        "linear:linear",
        "dense",
        lambda d: d.work,
        lambda d: d.rich and d.pixels and not d.many_pixels,
    ),
    Family("graph", "graph", "graph:graph", "dense", lambda d: 5 + 10 * d.work, _suits_graph),
    Family("kernel", "kernel", "kernel:kernel", "dense", lambda d: 6 * d.work, _suits_kernel),
    Family("trees", "trees", "trees:trees", "coded", lambda d: 6 * d.work, _suits_trees),
    Family(
        "mlp",
        "MLP",
        "mlp:mlp",
        "dense",
        lambda d: 4 + 2 * d.work**0.5,
        lambda d: d.rich,
        follows="kernel",
    ),
    _deep("cnn", "CNN", lambda d: d.pixels and d.n >= 2000),
    _deep("resnet32", "resnet32"),
    _deep("densenet22", "densenet22"),
)
MODELS = tuple(dict.fromkeys(["auto", *(family.model for family in FAMILIES)]))
_CONVOLUTIONAL = ("cnn", "resnet32", "densenet22")
_NETWORKS = ("auto", "linear", "mlp", *_CONVOLUTIONAL)
# These work in batches, so they take any loss, and any number of classes.
_BY_ADAM = {
    "linear": Family("linear", "linear", "networks:linear_by_adam", "full", split=True),
    "mlp": Family("mlp", "MLP", "networks:mlp_by_adam", "full", split=True),
}
_OWN = Family("own", "your module", "networks:own_module", "raw", split=True)
_SCIKIT = Family("own", "your classifier", "scikit:scikit", "full")


def suitable_families(data: Traits, options: Options) -> list[Family]:
    """The families to try. The first is sure to be trained."""
    if not isinstance(model := options.model, str):
        return [_OWN if hasattr(model, "state_dict") else _SCIKIT]
    if options.names_a_loss or data.n * data.k > MOST_CELLS:
        if model not in _NETWORKS:
            raise InputError(
                f"The model {model} takes at most {MOST_CELLS:,} rows × classes. Choose auto, "
                "linear or mlp."
            )
        usual = "cnn" if options.loss_name == "pocr" else "mlp"
        model = model.replace("auto", usual if options.names_a_loss else "linear")
        if model in _BY_ADAM:
            return [_BY_ADAM[model]]
    if model != "auto":
        return [family for family in FAMILIES if family.model == model and family.takes(data)]
    return [family for family in FAMILIES if family.suits(data)]


def _check_scikit(options: Options) -> None:
    from sklearn.base import is_classifier
    from sklearn.utils.validation import has_fit_parameter

    model, name = options.model, type(options.model).__name__
    if isinstance(model, type) or not is_classifier(model):
        raise InputError(f"model must be an instance of a classifier, and this {name} is none.")
    if not has_fit_parameter(model, "sample_weight"):
        raise InputError(
            f"{name}.fit takes no sample_weight, which says how likely a row is of each class. "
            "Choose another classifier. Put a Pipeline around RuleOutClassifier, not inside it."
        )
    if not (hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
        raise InputError(f"{name} has neither predict_proba nor decision_function.")
    if options.names_a_loss:
        raise InputError(f"{name} trains by its own loss. Leave the loss at auto.")


def check_options(options: Options) -> None:
    """Refuse options that the model would ignore."""
    if options.loss_name == "pocr" and options.model not in ("auto", *_CONVOLUTIONAL):
        raise InputError(
            f"The loss pocr compares changed pictures. Choose from: {', '.join(_CONVOLUTIONAL)}."
        )
    if not isinstance(model := options.model, str):
        if not hasattr(model, "state_dict"):
            _check_scikit(options)
        return
    if options.names_a_loss and model not in _NETWORKS:
        raise InputError(
            f"The model {model} trains by likelihood only. Leave the loss at auto, or choose a "
            "network: linear, mlp or cnn."
        )
    settings = ("epochs", "learning_rate", "weight_decay", "batch_size")
    given = [name for name in settings if getattr(options, name) is not None]
    if given and not options.names_a_loss and (model == "linear" or model not in _NETWORKS):
        raise InputError(
            f"{given[0]} is a setting of networks, and the model {model} sets its own by "
            "likelihood. Leave it out, or choose mlp, or linear with a named loss."
        )
