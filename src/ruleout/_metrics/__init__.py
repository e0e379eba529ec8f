"""How good a model is, from labels that only rule classes out."""
