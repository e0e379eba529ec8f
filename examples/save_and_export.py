"""Save a model, load it, and run it as ONNX. It needs the `onnx` extra and `onnxruntime`."""

import onnxruntime
from sklearn.datasets import load_iris

import ruleout

X, truth = load_iris(return_X_y=True)
ruleout.RuleOutClassifier("linear").fit(X, ruleout.simulate(truth)).save("iris.ruleout")

model = ruleout.load("iris.ruleout")
print(model.to_onnx("iris.onnx")["numbers"]["shape"])
session = onnxruntime.InferenceSession("iris.onnx")
probabilities, prediction = session.run(None, {"numbers": X[::50]})
print(prediction, model.predict(X[::50]))
