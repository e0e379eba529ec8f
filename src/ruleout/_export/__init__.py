"""A model as an ONNX graph that carries its preprocessing."""

import os
from typing import Any

from ruleout._io.outputs import atomic_write, check_output
from ruleout._learners.predictors import unwrap
from ruleout._messages import import_extra
from ruleout._model import Model
from ruleout.errors import InputError


def export(model: Model, path: str | os.PathLike[str]) -> dict[str, dict[str, Any]]:
    """Write the graph, and describe its inputs."""
    check_output(path, kind="onnx")
    for member in model.members:
        if getattr(unwrap(member.predictor), "architecture", None) == "own":
            raise refusal("it is a module of your own, and the file holds only its weights.")
        if member.family == "scikit":
            raise refusal(
                "it holds a scikit-learn classifier, whose code the graph can't run. Choose one "
                "of ruleout's own models."
            )
    import_extra("onnx", "onnx", "Exporting to ONNX")
    from ruleout._export.model import build_graph

    graph = build_graph(model)
    with atomic_write(path) as temporary:
        temporary.write_bytes(graph.serialize())
    return graph.inputs


def refusal(cause: str) -> InputError:
    return InputError(f"The model can't be exported to ONNX: {cause}")
