"""A model as an ONNX graph that carries its preprocessing."""

import json
import os
from typing import Any

from ruleout._export.refusals import check_exportable
from ruleout._io.atomic import atomic_write
from ruleout._messages import import_extra
from ruleout._model import Model


def export(model: Model, path: str | os.PathLike[str]) -> dict[str, dict[str, Any]]:
    """Write the graph, and describe its inputs."""
    check_exportable(model)
    library = import_extra("onnx", "onnx", "Exporting to ONNX")
    from ruleout._export.model import as_onnx

    exported = as_onnx(model)
    with atomic_write(path) as temporary:
        temporary.write_bytes(exported.SerializeToString())
    columns = next(json.loads(one.value) for one in exported.metadata_props if one.key == "columns")
    return {
        one.name: {
            "type": library.TensorProto.DataType.Name(one.type.tensor_type.elem_type).lower(),
            "shape": [None, *(axis.dim_value for axis in one.type.tensor_type.shape.dim[1:])],
            "columns": columns.get(one.name, []),
        }
        for one in exported.graph.input
    }
