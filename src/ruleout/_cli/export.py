"""`ruleout export`."""

from ruleout._cli import options
from ruleout._cli.output import say, say_json
from ruleout._messages import listed
from ruleout.errors import InputError

# ONNX's `float` would be taken for Python's, which is twice as wide.
_NUMPY_NAMES = {"float": "float32", "double": "float64"}


def export(model: options.Model, /, *, onnx: str, json: options.Json = False) -> None:
    """Write a model, with its preprocessing, as one ONNX file.

    Args:
        onnx: The file to write.
    """
    from ruleout._classifier import load
    from ruleout._io.outputs import check_output

    if onnx == "-":
        raise InputError("A model can't go to standard output. Give --onnx the name of a file.")
    check_output(onnx, [model], "--onnx")
    fitted = load(model)
    inputs = fitted.to_onnx(onnx)
    if json:
        say_json({"out": onnx, "inputs": inputs, "classes": fitted.classes_})
        return
    say(f"Wrote {onnx}, which gives `probabilities` and `prediction`. It takes:")
    for name, one in inputs.items():
        shape = ", ".join(["rows", *map(str, one["shape"][1:])])
        kind = _NUMPY_NAMES.get(one["type"], one["type"])
        say(f"  {name}: {kind} ({shape}) {listed(one['columns'])}".rstrip())
