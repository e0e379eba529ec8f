"""Tell, without ONNX installed, whether a model can be exported."""

from ruleout._model import Model
from ruleout.errors import InputError


def refusal(cause: str) -> InputError:
    return InputError(f"The model can't be exported to ONNX: {cause}")


def check_exportable(model: Model) -> None:
    """Refuse a model that runs the user's own code."""
    for member in model.members:
        predictor = getattr(member.predictor, "inner", member.predictor)
        if getattr(predictor, "architecture", None) == "own":
            raise refusal("it is a module of your own, and the file holds only its weights.")
        if member.family == "scikit":
            raise refusal(
                "it holds a scikit-learn classifier, whose code the graph can't run. Choose one "
                "of ruleout's own models."
            )
