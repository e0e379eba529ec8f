"""Train classifiers from labels that say what a row is not."""

import os

import lazy_loader

__version__ = "0.3.0"

# The stub lists the names. Each loads on first use, so that the command's help needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Idle threads sleep rather than spin, so that fits which run side by side share the processors.
# OpenMP and OpenBLAS read these when they load.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
