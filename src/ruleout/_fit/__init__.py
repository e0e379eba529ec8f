"""From rows and labels to a model. `pipeline.py` reads top to bottom."""
