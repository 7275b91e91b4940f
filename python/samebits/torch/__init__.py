"""samebits as PyTorch operators with gradients, and a mode that puts them under unchanged code."""

try:
    import torch as _torch  # noqa: F401
except ImportError as error:
    raise ImportError("samebits.torch needs PyTorch 2.11 or later: pip install torch") from error

from collections.abc import Callable as _Callable
from typing import Any as _Any

from samebits.torch import _functions
from samebits.torch._functions import *  # noqa: F403
from samebits.torch._mode import NotCoveredError, NotCoveredWarning, mode

__all__ = ["NotCoveredError", "NotCoveredWarning", "mode"]
__all__ += _functions.__all__


def _retry(
    plain: _Callable[..., _Any], args: tuple[_Any, ...], kwargs: dict[str, _Any], refusal: Exception
) -> _Any:
    """The native module calls this when its function `plain` meets a tensor with a gradient."""
    if plain.__name__ not in _functions.__all__ or kwargs.pop("out", None) is not None:
        raise ValueError(*refusal.args)
    return getattr(_functions, plain.__name__)(*args, **kwargs)
