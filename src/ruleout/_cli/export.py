"""`ruleout export`."""

from ruleout._cli import options
from ruleout._cli.output import say, say_json
from ruleout._messages import import_extra, listed
from ruleout.errors import InputError


def export(model: options.Model, /, *, onnx: str, json: options.Json = False) -> None:
    """Write a linear, MLP or convolutional model, with its preprocessing, as one ONNX file.

    Args:
        onnx: The file to write.
    """
    from json import loads

    from ruleout._export.refusals import check_exportable
    from ruleout._io.atomic import atomic_write
    from ruleout._io.outputs import check_output
    from ruleout._model import read

    if onnx == "-":
        raise InputError("A model can't go to standard output. Give --onnx the name of a file.")
    check_output(onnx, [model], "--onnx")
    check_exportable(model, found := read(model))
    library = import_extra("onnx", "onnx", "Exporting to ONNX")

    from ruleout._export.model import as_onnx

    exported = as_onnx(found)
    with atomic_write(onnx) as temporary:
        temporary.write_bytes(exported.SerializeToString())
    columns = next(loads(one.value) for one in exported.metadata_props if one.key == "columns")
    inputs = {
        one.name: {
            "type": library.TensorProto.DataType.Name(one.type.tensor_type.elem_type).lower(),
            "shape": [None, *(axis.dim_value for axis in one.type.tensor_type.shape.dim[1:])],
            "columns": columns.get(one.name, []),
        }
        for one in exported.graph.input
    }
    if json:
        say_json({"out": onnx, "inputs": inputs, "classes": found.classes})
        return
    say(f"Wrote {onnx}, which gives `probabilities` and `prediction`. It takes:")
    for name, one in inputs.items():
        shape = ", ".join(["rows", *map(str, one["shape"][1:])])
        say(f"  {name}: {one['type']} ({shape}) {listed(one['columns'])}".rstrip())
