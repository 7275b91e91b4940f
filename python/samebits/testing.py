"""Assertions for tests."""

from samebits._native import diff

__all__ = ["assert_same_bits"]


def assert_same_bits(a: object, b: object, *, ulps: int | None = None) -> None:
    """Raises an `AssertionError` with the report of `samebits.diff` if that finds a difference."""
    __tracebackhide__ = True  # pytest then shows the caller's line.
    report = diff(a, b, ulps=ulps)
    if not report.same:
        raise AssertionError(f"a and b differ\n{report}")
