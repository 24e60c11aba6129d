"""Rescale lengths by a power of two, which rounds nothing, so that their products stay finite."""

from math import frexp

#: Between 2 ** ±this, about 1e±70, a fourth power of a length neither overflows nor underflows.
SAFE_EXPONENT = 233


def safe_exponent(least: float, most: float) -> int:
    """Return 0 if two positive lengths are safe, or else the power of two that centres them on 1.

    >>> safe_exponent(1e-9, 1e9), safe_exponent(2.0**600, 2.0**700)
    (0, -651)
    """
    low, high = frexp(least)[1], frexp(most)[1]
    return 0 if low >= -SAFE_EXPONENT and high <= SAFE_EXPONENT else -((low + high) // 2)
