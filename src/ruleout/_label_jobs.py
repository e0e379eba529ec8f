"""`plan`, the public face of `_planning.py`."""

from typing import Any

from ruleout._classifier import RuleOutClassifier
from ruleout._messages import check_number
from ruleout._planning import Plan, make_plan


def plan(
    X: Any, y: Any = None, groups: Any = None, *, target: float | None = None, **parameters: Any
) -> Plan:
    """Measure accuracy by number of labels, and forecast what more of each kind would buy.

    Args:
        X: A `Dataset` with labels, or rows in any form that `fit` takes.
        y: Their labels, in any form that `fit` takes.
        groups: As for `fit`.
        target: An accuracy to reach, from 0 to 1.
        **parameters: Those of `RuleOutClassifier`, such as `model`.

    Returns:
        The `Plan`. It takes about twice as long as a fit.

    Example:
        >>> import ruleout
        >>> from sklearn.datasets import load_digits
        >>> X, truth = load_digits(return_X_y=True)
        >>> found = ruleout.plan(X, ruleout.simulate(truth), model="linear")
        >>> found.forecasts.sort_values("accuracy")["kind"].tolist()
        ['not', 'answer', 'true']
    """
    if target is not None:
        check_number(
            "--target", target, "an accuracy from 0 to 1, such as 0.9", lambda x: 0 < x <= 1
        )
    classifier = RuleOutClassifier(**parameters)
    return make_plan(classifier._job(X, y, groups, classifier.get_params(deep=False)), target)
