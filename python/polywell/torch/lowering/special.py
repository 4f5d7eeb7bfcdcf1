"""Special functions, from their series. They are computed in f64, and rounded once."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from polywell import ops
from polywell._core import DType
from polywell._tensor import Tensor
from polywell.torch.rules import Expected, aten, prims, rule


def _in_f64(function: Callable[[Tensor], Tensor], *targets: Any) -> None:
    rule(*targets)(lambda _, x: function(ops.cast(x, DType.f64)))


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The constant term comes first."""
    total = ops.full_like(x, float(coefficients[-1]))
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + float(coefficient)
    return total


# The derivatives of log(gamma).

_SHIFT = 10  # Of the argument, to where the asymptotic series is accurate.
_BERNOULLI_TERMS = 12
_HIGHEST_ORDER = 16  # Beyond it, that shift is too short.


@functools.cache
def _bernoulli(n: int) -> Fraction:
    earlier = sum((math.comb(n + 1, k) * _bernoulli(k) for k in range(n)), Fraction(0))
    return -earlier / (n + 1) if n else Fraction(1)


def _polygamma_of_positive(n: int, x: Tensor) -> Tensor:
    r = 1 / (x + _SHIFT)
    series = [
        float(_bernoulli(k) * math.factorial(k + n - 1) / math.factorial(k))
        for k in range(2, 2 * _BERNOULLI_TERMS + 1, 2)
    ]
    total = ops.log(r) if n == 0 else r**n * float(math.factorial(n - 1))
    total = total + r ** (n + 2) * _polynomial(r * r, series)
    skipped = r ** (n + 1) / 2
    for k in reversed(range(_SHIFT)):
        skipped = skipped + (1 / (x + k)) ** (n + 1)
    total = total + skipped * float(math.factorial(n))
    return total if n % 2 else -total


def _cotangent_derivative(n: int) -> list[int]:
    """The n-th, as a polynomial in the cotangent c, whose own derivative is -1 - c^2."""
    terms = [0, 1]
    for _ in range(n):
        slopes = [k * term for k, term in enumerate(terms)][1:]
        terms = [-a - b for a, b in zip([*slopes, 0, 0], [0, 0, *slopes], strict=True)]
    return terms


def _polygamma(n: int, x: Tensor) -> Tensor:
    direct = _polygamma_of_positive(n, ops.where(x < 0, 1 - x, x))
    turn = x - ops.round(x)
    cotangent = ops.where(abs(turn) == 0.5, 0, 1 / ops.tan(turn * math.pi))
    poles = _polynomial(cotangent, _cotangent_derivative(n)) * math.pi ** (n + 1)
    at_pole = math.nan if n == 0 else math.inf if n % 2 else -math.inf
    reflected = ops.where(turn == 0, at_pole, (-direct if n % 2 else direct) - poles)
    # The sign of digamma at 0 follows that of the zero, which the shifts have lost.
    at_zero = -1 / x if n == 0 else direct
    return ops.where(x < 0, reflected, ops.where(x == 0, at_zero, direct))


def _has_high_order(n: int, x: Any) -> str | None:
    return f"its order is above {_HIGHEST_ORDER}" if n > _HIGHEST_ORDER else None


@rule(aten.polygamma.default, objection=_has_high_order)
def _polygamma_rule(_: Expected, n: Any, x: Tensor) -> Tensor:
    return _polygamma(int(n), ops.cast(x, DType.f64))


_in_f64(functools.partial(_polygamma, 0), aten.digamma.default)


# Modified Bessel functions of the first kind, of the orders 0 and 1.

_BESSEL_SERIES_END = 20  # The power series serves up to here, and the asymptotic one beyond.


def _bessel_near(order: int, x: Tensor) -> Tensor:
    terms = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(36)]
    return _polynomial(x * x / 4, terms) * (x / 2) ** order


def _scaled_bessel_far(order: int, x: Tensor) -> Tensor:
    terms = [1.0]
    for k in range(1, 22):
        terms.append(terms[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    size = _polynomial(1 / abs(x), terms) * ops.rsqrt(abs(x)) / math.sqrt(math.tau)
    return ops.copysign(size, x) if order else size


def _bessel(order: int, x: Tensor) -> Tensor:
    far = _scaled_bessel_far(order, x) * ops.exp(abs(x))
    return ops.where(abs(x) <= _BESSEL_SERIES_END, _bessel_near(order, x), far)


def _scaled_bessel(order: int, x: Tensor) -> Tensor:
    near = _bessel_near(order, x) * ops.exp(-abs(x))
    return ops.where(abs(x) <= _BESSEL_SERIES_END, near, _scaled_bessel_far(order, x))


_in_f64(functools.partial(_bessel, 0), aten.i0.default, aten.special_modified_bessel_i0.default)
_in_f64(
    functools.partial(_bessel, 1), aten.special_i1.default, aten.special_modified_bessel_i1.default
)
_in_f64(functools.partial(_scaled_bessel, 0), aten.special_i0e.default)
_in_f64(functools.partial(_scaled_bessel, 1), aten.special_i1e.default)
_in_f64(
    lambda x: ops.where(x == 0, 1, ops.where(ops.isinf(x), 0, ops.sin(x) / x)),
    aten.special_spherical_bessel_j0.default,
)


# The tail of the normal distribution.

_ERFC_END = 12  # Beyond it, the asymptotic series is the more accurate.


def _erfcx(x: Tensor) -> Tensor:
    terms = [math.prod(range(1, 2 * k, 2)) * (-0.5) ** k for k in range(12)]
    far = _polynomial(1 / (x * x), terms) / math.sqrt(math.pi) / x
    return ops.where(x > _ERFC_END, far, ops.exp(x * x) * ops.erfc(x))


def _lower_quantile(p: Tensor) -> Tensor:
    """Where 2p - 1 has lost digits of p, Newton's method on log(ndtr(x)) finds them."""
    t = -2 * ops.log(p)
    x = -ops.sqrt(t - ops.log(t * math.tau))
    for _ in range(3):
        scaled = _erfcx(-x / math.sqrt(2)) / 2
        x = x - (ops.log(scaled) + (t - x * x) / 2) * scaled * math.sqrt(math.tau)
    return ops.where((p > 0) & (p < 1e-3), x, ops.erfinv(2 * p - 1) * math.sqrt(2))


def _ndtri(p: Tensor) -> Tensor:
    x = _lower_quantile(ops.minimum(p, 1 - p))
    return ops.where((p < 0) | (p > 1), math.nan, ops.where(p > 0.5, -x, x))


_in_f64(_erfcx, aten.special_erfcx.default, prims.erfcx.default)
_in_f64(_ndtri, aten.special_ndtri.default)
