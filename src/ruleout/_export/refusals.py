"""Tell, without ONNX installed, whether a model can be exported."""

from ruleout._features.embedded import encoders_in
from ruleout._messages import listed
from ruleout._model import Model
from ruleout.errors import InputError


def check_exportable(model: Model) -> None:
    """Refuse a model that has a part which the graph can't hold."""
    opening = "The model can't be exported to ONNX"
    instead = "`ruleout predict` and `ruleout.load` serve it as it is."
    for kind, fix in (
        ("text", "Fit without"),
        ("date", "Fit on numbers made from them, or without"),
    ):
        if names := [name for name, own in model.schema.kinds.items() if own == kind]:
            advice = f"{fix} (--drop). " * (kind == "date" or len(names) < len(model.schema.kinds))
            raise InputError(
                f"{opening}: the graph can't read {kind} columns, such as {listed(names, 3)}. "
                f"{advice}{instead}"
            )
    if others := [member.name for member in model.members if not member.streams]:
        raise InputError(
            f"{opening}: it holds a {' and a '.join(others)} model, and only linear, MLP and "
            f"convolutional models export. Fit with --model linear, mlp or cnn. {instead}"
        )
    for member in model.members:
        predictor = getattr(member.predictor, "inner", member.predictor)
        if getattr(predictor, "architecture", None) == "own":
            raise InputError(
                f"{opening}: it is a module of your own, and the file holds only its weights."
            )
        if encoders_in(member.view):
            raise InputError(
                f"{opening}: it uses a pretrained encoder. Fit with --encoder none. {instead}"
            )
