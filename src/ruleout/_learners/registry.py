"""Which models to try, for the data and the options at hand."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter

from ruleout._features.columns import Block, Matrix
from ruleout._features.raw import Raw
from ruleout._features.views import Views
from ruleout._learners.kernel import kernel
from ruleout._learners.linear import linear
from ruleout._learners.protocol import MOST_CELLS, Options, Problem, Trained
from ruleout.errors import InputError

CONVOLUTIONAL = ("cnn", "resnet32", "densenet22")
MODELS = ("auto", "linear", "kernel", "mlp", "trees", *CONVOLUTIONAL)
_FEWEST_ROWS_TO_COMPARE = 60
_FEWEST_ROWS_FOR_CNN = 2000
_ROWS_FOR_CNN_ALONE = 20_000
_MOST_CLASSES_FOR_TREES = 40
_MOST_CLASSES_FOR_KERNEL = 300


@dataclass(frozen=True)
class Candidate:
    """A family on a view of the rows.

    Attributes:
        view: Gives the block from any `Views`.
        seconds: About how long it takes on two cores, to share out a time limit.
        split: Whether it trains on one split and not on folds.
    """

    name: str
    view: Callable[[Views], Block]
    train: Callable[[Problem, Matrix], Trained]
    seconds: float
    split: bool = False


def plan(views: Views, n: int, k: int, options: Options) -> list[Candidate]:
    """The candidates for n labelled rows of k classes. The first is sure to be trained."""
    model = options.model
    if not isinstance(model, str):
        return [Candidate("your module", _own_view, _own_module, 1, split=True)]
    named = options.loss not in ("auto", "likelihood")
    if model in CONVOLUTIONAL:
        return [_convolutional(model, views, n)]
    if named or n * k > MOST_CELLS:
        return [_by_adam(views, options, named)]
    work = n * (k + 10) / 200_000
    text = bool(views.columns.texts) or views.columns.wide is not None
    words = Candidate(
        "linear on terms" if text else "linear", attrgetter("sparse"), linear, 10 * work
    )
    plain = Candidate(
        "linear on embeddings" if views.embedded else "linear", attrgetter("full"), linear, work
    )
    linears = [plain] * (bool(views.embedded) or not views.is_sparse) + [words] * views.is_sparse
    others = {
        "mlp": Candidate("MLP", attrgetter("dense"), _mlp, 4 + 2 * work**0.5),
        "kernel": Candidate("kernel", attrgetter("dense"), kernel, 6 * work),
        "trees": Candidate("trees", attrgetter("coded"), _trees, 6 * work),
    }
    if model != "auto":
        return [others[model]] if model in others else linears
    if n < _FEWEST_ROWS_TO_COMPARE or not (
        views.has_table or views.embedded or views.columns.images
    ):
        return linears
    if views.is_images and not views.embedded:
        cnn = _convolutional("cnn", views, n)
        if n >= _ROWS_FOR_CNN_ALONE:
            return [others["mlp"], cnn]
        smooth = [others["mlp"], replace(plain, view=attrgetter("dense")), others["kernel"]]
        return smooth + [cnn] * (n >= _FEWEST_ROWS_FOR_CNN)
    found = [others["mlp"], *linears] if n >= _ROWS_FOR_CNN_ALONE else [*linears, others["mlp"]]
    if views.has_table and k <= _MOST_CLASSES_FOR_TREES and views.columns.numbers.shape[1] <= 2000:
        found.append(others["trees"])
    return found + [others["kernel"]] * (k <= _MOST_CLASSES_FOR_KERNEL)


def check_options(options: Options) -> None:
    """Refuse options that the model would ignore."""
    named = options.loss not in ("auto", "likelihood")
    model = options.model if isinstance(options.model, str) else "own"
    if named and model in ("trees", "kernel"):
        raise InputError(
            f"The model {model} trains by likelihood only. Leave the loss at auto, or choose a "
            "network: linear, mlp or cnn."
        )
    settings = ("epochs", "learning_rate", "weight_decay", "batch_size")
    given = [name for name in settings if getattr(options, name) is not None]
    if given and not named and model in ("linear", "trees", "kernel"):
        raise InputError(
            f"{given[0]} is a setting of networks, and the model {model} sets its own by "
            "likelihood. Leave it out, or choose mlp, or linear with a named loss."
        )


def _by_adam(views: Views, options: Options, named: bool) -> Candidate:
    if options.model in ("trees", "kernel"):
        raise InputError(
            f"The model {options.model} takes at most {MOST_CELLS:,} rows × classes. Choose auto, "
            "linear or mlp."
        )
    name = options.model if options.model != "auto" else "mlp" if named else "linear"

    def train(problem: Problem, x: Matrix) -> Trained:
        from ruleout._learners.networks import dense_network

        return dense_network(name, problem, x)

    return Candidate("MLP" if name == "mlp" else name, attrgetter("full"), train, 1, split=True)


def _convolutional(name: str, views: Views, n: int) -> Candidate:
    def train(problem: Problem, x: Matrix) -> Trained:
        from ruleout._learners.augmentation import safe_augmentation
        from ruleout._learners.networks import convolutional

        return convolutional(name, safe_augmentation(problem, x), problem, x)

    return Candidate(
        name.replace("cnn", "CNN"), attrgetter("images"), train, min(200, n / 100), split=True
    )


def _own_view(views: Views) -> Block:
    columns = views.columns
    if columns.categories or columns.texts or (columns.images and columns.numbers.shape[1]):
        return views.dense
    return views.images if columns.images and columns.images[0].ndim == 1 else Raw()


def _own_module(problem: Problem, x: Matrix) -> Trained:
    from ruleout._learners.networks import own_module

    return own_module(problem, x)


def _mlp(problem: Problem, x: Matrix) -> Trained:
    from ruleout._learners.mlp import mlp

    return mlp(problem, x)


def _trees(problem: Problem, x: Matrix) -> Trained:
    from ruleout._learners.trees import trees

    return trees(problem, x)
