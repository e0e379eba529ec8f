"""Train classifiers from labels that say what a row is not."""

import lazy_loader

__version__ = "0.1.0"

# The stub lists the names. Each loads on first use, so that the command's help needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
