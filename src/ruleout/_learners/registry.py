"""The families of learners, and which of them to try on the data at hand."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from ruleout._features.columns import Block, Matrix
from ruleout._features.views import Views
from ruleout._learners.protocol import MOST_CELLS, Options, Problem, Trained
from ruleout._learners.tree_library import can_grow_trees
from ruleout._learners.without_rules import train_without_rules
from ruleout.errors import InputError

_FEWEST_ROWS_TO_COMPARE = 60
_FEWEST_ROWS_FOR_A_GRAPH, _FEWEST_UNLABELLED = 30, 200
_MANY_ROWS = 20_000
_WITHOUT_RULES = " without the rules"
_FEWEST_ROWS_TO_TUNE, _MOST_WEIGHTS_TO_TUNE = 500, 200_000_000


@dataclass(frozen=True)
class Traits:
    """What decides whether a family suits: the views, n labelled rows of k classes, and more."""

    views: Views
    n: int
    k: int
    unlabelled: int = 0
    time_left: float | None = None

    @property
    def pixels(self) -> bool:
        """Whether the rows are pictures that no encoder reads."""
        return self.views.is_images and not self.views.embedded

    @property
    def dense(self) -> bool:
        """Whether the rows have any features but terms."""
        return bool(self.views.has_table or self.views.embedded or self.views.columns.images)

    @property
    def work(self) -> float:
        """About how many seconds a linear model takes on two cores."""
        return self.n * (self.k + 10) / 200_000

    @cached_property
    def tuning(self) -> float:
        """The same for tuning the text encoder, or on the GPU that it uses."""
        encoder, texts = self.views.text_encoder, self.views.columns.texts
        tokens = sum(encoder.lengths(column[:: len(column) // 200 + 1]).mean() for column in texts)
        return max(self.n, 1000) * tokens * encoder.size / (3e11 if encoder.on_gpu else 5e9)

    @property
    def has_room_to_tune(self) -> bool:
        encoder = self.n >= _FEWEST_ROWS_TO_TUNE and self.views.text_encoder
        if not encoder or encoder.size > _MOST_WEIGHTS_TO_TUNE:
            return False
        return encoder.on_gpu if self.time_left is None else self.tuning < self.time_left


@dataclass(frozen=True)
class Family:
    """A learner on a view of the rows.

    Attributes:
        model: The value of `model=` that asks for it.
        name: What a summary calls it.
        learner: "module:function" in this folder. It is imported when it first trains.
        view: The attribute of `Views` that gives its features.
        seconds: About how long it takes on two cores, to share out a time limit.
        split: Whether it trains on one split and not on folds.
        smooth: Whether it draws smooth borders of any shape. The first such family stands trial for
            the next, which is skipped if that gains little.
        with_rules: Whether it learns from rules' votes too.
    """

    model: str
    name: str
    learner: str
    view: str
    seconds: Callable[[Traits], float] = lambda data: 1
    split: bool = False
    smooth: bool = False
    with_rules: bool = True

    @property
    def is_tuned(self) -> bool:
        """Whether it tunes the encoder, which is too slow to do again in each round of EM."""
        return self.model == "finetune"

    def view_of(self, views: Views) -> Block:
        return getattr(views, self.view)

    def train(self, problem: Problem, x: Matrix) -> Trained:
        train = pkgutil.resolve_name(f"{__package__}.{self.learner}")
        return train(problem, x) if self.with_rules else train_without_rules(train, problem, x)


_LINEAR = Family("linear", "linear", "linear:train_linear", "full", lambda d: d.work)
_ON_EMBEDDINGS = replace(_LINEAR, name="linear on embeddings")
_ON_TERMS = replace(_LINEAR, name="linear on terms", view="sparse", seconds=lambda d: 10 * d.work)
_ON_PIXELS = replace(_LINEAR, view="dense")
_GRAPH = Family("graph", "graph", "graph:train_graph", "dense", lambda d: 5 + 10 * d.work)
_KERNEL = Family(
    "kernel", "kernel", "kernel:train_kernel", "dense", lambda d: 3 * d.work, smooth=True
)
_TREES = Family("trees", "trees", "trees:train_trees", "coded", lambda d: 4 * d.work)
_MLP = Family("mlp", "MLP", "mlp:train_mlp", "dense", lambda d: 4 + 2 * d.work**0.5, smooth=True)
_CNN = Family(
    "cnn", "CNN", "networks:train_images", "images", lambda d: min(200, d.n / 100), split=True
)
_TUNED = Family("finetune", "tuned encoder", "finetune:train_finetune", "positions")
_TUNED = replace(_TUNED, seconds=lambda d: d.tuning, split=True)
_DEEP = [replace(_CNN, model=name, name=name) for name in ("resnet32", "densenet22")]
_DENSE = Family("linear", "linear", "networks:train_dense", "full", split=True)
_OWN = Family("own", "your module", "networks:train_own_module", "raw", split=True)
_SCIKIT = Family("own", "your classifier", "scikit:train_scikit", "full")
_BY_MODEL = {one.model: one for one in (_LINEAR, _GRAPH, _KERNEL, _TREES, _MLP, _CNN, *_DEEP)}
MODELS = ("auto", *_BY_MODEL, "finetune")
_CONVOLUTIONAL = tuple(family.model for family in (_CNN, *_DEEP))
_NETWORKS = ("auto", "linear", "mlp", *_CONVOLUTIONAL)


def suitable_families(data: Traits, options: Options, can_check_rules: bool) -> list[Family]:
    """The families to try, cheap ones first. The first is sure to be trained."""
    families = _families_of_model(data, options)
    again = [f for f in families if can_check_rules and not f.split and f.model != "own"]
    return families + [replace(f, name=f.name + _WITHOUT_RULES, with_rules=False) for f in again]


def _families_of_model(data: Traits, options: Options) -> list[Family]:
    if not isinstance(model := options.model, str):
        return [_OWN if hasattr(model, "state_dict") else _SCIKIT]
    if options.names_a_loss or data.n * data.k > MOST_CELLS:
        if model not in _NETWORKS:
            raise InputError(
                f"The model {model} takes at most {MOST_CELLS:,} rows × classes. Choose auto, "
                "linear or mlp."
            )
        if (model := options.model_in_batches) in ("linear", "mlp"):
            return [replace(_DENSE, model=model, name=_BY_MODEL[model].name)]
    if model == "auto":
        return _choose_families(data)
    if model == "finetune":
        if data.views.text_encoder is None:
            lack = "--encoder must name one" if data.views.columns.texts else "no column holds text"
            raise InputError(f"The model finetune tunes an encoder of texts alone, and {lack}.")
        return [_TUNED, *_linear_families(data.views)]
    return _linear_families(data.views) if model == "linear" else [_BY_MODEL[model]]


def _linear_families(views: Views) -> list[Family]:
    suits = {_ON_EMBEDDINGS: views.embedded, _ON_TERMS: views.is_sparse}
    return [family for family in suits if suits[family]] or [_LINEAR]


def _choose_families(data: Traits) -> list[Family]:
    """Those that "auto" tries."""
    views, n, k = data.views, data.n, data.k
    rich = data.dense and n >= _FEWEST_ROWS_TO_COMPARE  # Enough for more than a linear model.
    many_pixels = data.pixels and n >= _MANY_ROWS
    mostly_unlabelled = data.dense and data.unlabelled >= max(n, _FEWEST_UNLABELLED)
    narrow_table = views.has_table and views.columns.numbers.shape[1] <= 2000 and not data.pixels
    suits = dict.fromkeys(_linear_families(views), not (rich and data.pixels)) | {
        _ON_PIXELS: rich and data.pixels and not many_pixels,
        _GRAPH: mostly_unlabelled and _FEWEST_ROWS_FOR_A_GRAPH <= n < _MANY_ROWS and k <= 300,
        # Its 600 centres must give 25 to each class, or one to every other row.
        _KERNEL: rich and (k <= 24 or (n <= 1200 and k <= 300)) and not many_pixels,
        _TREES: rich and narrow_table and k <= 40 and can_grow_trees(),
        _MLP: rich,
        _CNN: data.pixels and n >= 2000,
        _TUNED: data.has_room_to_tune,
    }
    first, *others = (family for family in suits if suits[family])
    return [first, *sorted(others, key=lambda family: family.seconds(data))]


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
    if given and not options.names_a_loss and model in ("linear", "graph", "kernel", "trees"):
        raise InputError(
            f"{given[0]} is a setting of networks, and the model {model} sets its own by "
            "likelihood. Leave it out, or choose mlp, or linear with a named loss."
        )
