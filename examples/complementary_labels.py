"""Learn digits from labels that say what each is not, and measure it without a true label."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import ruleout

X, truth = load_digits(return_X_y=True)
y = ruleout.simulate(truth, size=3)
X_train, X_test, y_train, y_test, _, truth_test = train_test_split(X, y, truth, random_state=0)

model = ruleout.RuleOutClassifier("linear").fit(X_train, y_train)
print(ruleout.evaluate(model, X_test, y_test).estimate)
print(f"Against the true labels: {(model.predict(X_test) == truth_test).mean():.1%}")
