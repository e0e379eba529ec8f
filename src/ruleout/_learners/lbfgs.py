"""L-BFGS in single precision. SciPy's takes longer over millions of weights than the loss does."""

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import saxpy

from ruleout._arrays import Floats
from ruleout._learners.protocol import Deadline

_MEMORY = 5


def minimise(
    function: Callable[[Floats], tuple[float, Floats]],
    x: Floats,
    scale: Floats,
    steps: int,
    tolerance: float,
    deadline: Deadline,
) -> Floats:
    """Descend from `x` until two steps in a row gain less than `tolerance`.

    `function` gives the value and the gradient. `scale` guesses the inverse Hessian's diagonal.
    """
    value, gradient = function(x)
    past: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    factor, idle = 1.0, 0
    for _ in range(steps):
        direction = _direction(gradient, past, scale * np.float32(factor))
        slope = float(np.vdot(direction, gradient))
        for length in 0.3 ** np.arange(10, dtype=np.float32):
            new_value, new_gradient = function(moved := x - length * direction)
            if new_value <= value - 1e-4 * length * slope:
                break
        else:
            break
        step, change = moved - x, new_gradient - gradient
        if (curvature := float(np.vdot(step, change))) > 1e-10:
            past.append((step.ravel(), change.ravel(), curvature))
            factor = curvature / float(np.vdot(change * scale, change))
        idle = idle + 1 if value - new_value < tolerance else 0
        x, value, gradient = moved, new_value, new_gradient
        if idle == 2 or not deadline.left:
            break
    return x


def _direction(
    gradient: Floats, past: deque[tuple[Floats, Floats, float]], scale: Floats
) -> Floats:
    q = gradient.flatten()
    shares = []
    for step, change, curvature in reversed(past):
        shares.append(float(step @ q) / curvature)
        q = saxpy(change, q, a=-shares[-1])
    q = (q.reshape(gradient.shape) * scale).ravel()
    for (step, change, curvature), share in zip(past, reversed(shares), strict=True):
        q = saxpy(step, q, a=share - float(change @ q) / curvature)
    return q.reshape(gradient.shape)
