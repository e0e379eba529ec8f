"""One learner for each family of models, and the choice among them."""
