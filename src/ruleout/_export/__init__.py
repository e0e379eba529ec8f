"""A model as an ONNX graph that carries its preprocessing."""
