"""The errors and the warning that ruleout raises on purpose."""


class RuleOutError(Exception):
    """Base of ruleout's own errors. The message names the cause and the fix."""


class InputError(RuleOutError, ValueError):
    """The data, labels or options can't be used as given."""


class ModelFileError(InputError):
    """A model file is cut, altered, from a newer release, or no model file at all."""


class TrainingError(RuleOutError, RuntimeError):
    """Training diverged."""


class MissingExtraError(RuleOutError, ImportError):
    """A feature needs an optional dependency that isn't installed."""


class RuleOutWarning(UserWarning):
    """The work went on, but the result may not be what you expect."""
