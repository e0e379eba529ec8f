from . import errors as errors
from . import losses as losses
from . import papers as papers
from ._active.choice import choose_questions as choose_questions
from ._classifier import RuleOutClassifier as RuleOutClassifier
from ._classifier import load as load
from ._classifier import plan as plan
from ._cleaning import Cleaned as Cleaned
from ._cleaning import clean as clean
from ._data.dataset import Dataset as Dataset
from ._data.dataset import read as read
from ._evaluation import Evaluation as Evaluation
from ._evaluation import estimate as estimate
from ._evaluation import evaluate as evaluate
from ._labels.build import labels as labels
from ._labels.labels import Labels as Labels
from ._labels.selection import selection_matrix as selection_matrix
from ._labels.simulation import simulate as simulate
from ._metrics.accuracy import Estimate as Estimate
from ._metrics.accuracy import estimate_accuracy as estimate_accuracy
from ._metrics.classes import ClassEstimates as ClassEstimates
from ._metrics.classes import estimate_classes as estimate_classes
from ._metrics.difference import estimate_difference as estimate_difference
from ._planning import Plan as Plan

__version__: str
