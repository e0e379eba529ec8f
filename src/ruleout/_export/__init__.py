"""A model as an ONNX graph that carries its preprocessing."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ruleout._features.columns import Columns, leaves
from ruleout._features.embedded import reads_text
from ruleout._io.outputs import atomic_write, check_output
from ruleout._messages import import_extra
from ruleout._model import Model
from ruleout.errors import InputError

_TOKENIZER_START = b'{"version":"1.0","truncation":{'


def export(
    model: Model, path: str | os.PathLike[str], with_encoder: bool, encoder: str | None
) -> dict[str, Any]:
    """Write the graph and any tokenizer, and describe the inputs. The `encoder` may have moved."""
    check_output(path, kind="onnx")
    if any(member.family == "scikit" for member in model.members):
        raise refusal(
            "it holds a scikit-learn classifier, whose code the graph can't run. Choose one of "
            "ruleout's own models."
        )
    import_extra("onnx", "onnx", "Exporting to ONNX")
    from ruleout._export.model import build_graph

    blocks = (one for member in model.members for one in leaves(member.view))
    holds = any(with_encoder or one.tuned for one in blocks if reads_text(one))
    beside = Path(f"{os.fspath(path).removesuffix('.onnx')}.tokenizer.json")
    if holds and beside.is_file() and not beside.read_bytes().startswith(_TOKENIZER_START):
        raise refusal(f"its tokenizer would overwrite {beside}. Move that, or name another file.")
    settings = Columns(np.empty((0, 0)), device="cpu", encoder=encoder)
    graph = build_graph(model, settings if holds else None)
    with atomic_write(path) as temporary:
        temporary.write_bytes(graph.serialize())
        if holds:
            with atomic_write(beside) as other:
                other.write_bytes(graph.tokenizer.encode())
            graph.inputs["input_ids"]["tokenizer"] = str(beside)
    return graph.inputs


def refusal(cause: str) -> InputError:
    return InputError(f"The model can't be exported to ONNX: {cause}")
