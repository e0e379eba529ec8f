"""From rows and labels to a model. Start with `fit.py`."""
