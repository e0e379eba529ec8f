"""The benchmarks that `run.py` runs, each through ruleout's public names alone."""
