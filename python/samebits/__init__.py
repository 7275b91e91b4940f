"""Array primitives that return the same bits on every CPU and GPU, at memory speed.

Calls take NumPy, PyTorch, CuPy and JAX arrays, and return the same kind on the same device.

>>> import numpy as np, samebits as sb
>>> sb.sum(np.float32([2**60, 1, -(2**60)]))
np.float32(1.0)
"""

from samebits import _environment
from samebits import testing as testing
from samebits._native import *  # noqa: F403
from samebits._native import __all__ as __all__

_environment.apply()
