"""The functions of `elementary` on SIMD vectors.

They are polynomials, because libm's exponential and logarithm take one lane at a time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from proxflow.kernels.elementary import (
    absolute,
    exp,
    if_positive,
    log1p,
    log1p_unit,
    maximum,
    minimum,
)
from proxflow.kernels.lanes import define_binary, define_unary


@dataclass(frozen=True)
class _Precision:
    bits: int
    mantissa_bits: int
    exponent_bias: int
    exp_limit: float
    """Leaves room to multiply the result without overflow or slow subnormal numbers."""
    exp_terms: int
    log_terms: int


_SINGLE = _Precision(32, 23, 127, 40.0, 8, 7)
_DOUBLE = _Precision(64, 52, 1023, 300.0, 14, 16)
_LN2_HIGH = 0.693359375  # so few bits that its multiples are exact
_LN2_LOW = -2.1219444005469058e-4


def _precision(vector: Any) -> _Precision:
    return _SINGLE if isinstance(vector.type.element, ir.FloatType) else _DOUBLE


def _constant(vector_type: Any, value: float) -> Any:
    return vector_type([vector_type.element(value)] * vector_type.count)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=("contract",)), c, flags=("contract",))


def _polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    total = _constant(x.type, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _multiply_add(builder, total, x, _constant(x.type, coefficient))
    return total


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _emit_if_positive(builder: Any, test: Any, value: Any) -> Any:
    zero = _constant(test.type, 0.0)
    return builder.select(builder.fcmp_ordered(">", test, zero), value, zero)


def _emit_absolute(builder: Any, a: Any) -> Any:
    return _emit_maximum(builder, a, builder.fneg(a))


def _emit_exp(builder: Any, a: Any) -> Any:
    """2^k exp(r), with k = round(a / ln 2)."""
    precision = _precision(a)
    a = _emit_maximum(builder, a, _constant(a.type, -precision.exp_limit))
    a = _emit_minimum(builder, a, _constant(a.type, precision.exp_limit))
    # Adding this rounds to a whole number and leaves k + bias in the low bits.
    rounder = _constant(a.type, 1.5 * 2.0**precision.mantissa_bits + precision.exponent_bias)
    rounded = _multiply_add(builder, a, _constant(a.type, 1 / math.log(2)), rounder)
    k = builder.fsub(rounded, rounder)
    r = _multiply_add(builder, k, _constant(a.type, -_LN2_HIGH), a)
    r = _multiply_add(builder, k, _constant(a.type, -_LN2_LOW), r)
    integers = ir.VectorType(ir.IntType(precision.bits), a.type.count)
    shift = _constant(integers, precision.mantissa_bits)
    power = builder.bitcast(builder.shl(builder.bitcast(rounded, integers), shift), a.type)
    series = [1 / math.factorial(n) for n in range(precision.exp_terms)]
    return builder.fmul(_polynomial(builder, r, series), power)


def _emit_log1p_unit(builder: Any, a: Any) -> Any:
    """2 atanh(s), with s = a / (2 + a) at most 1/3."""
    s = builder.fdiv(a, builder.fadd(a, _constant(a.type, 2.0)))
    series = [2 / (2 * n + 1) for n in range(_precision(a).log_terms)]
    return builder.fmul(s, _polynomial(builder, builder.fmul(s, s), series))


def _emit_log1p(builder: Any, a: Any) -> Any:
    """k ln 2 + log(m), where 1 + a = m 2^k. Below 1, `a` keeps its own digits."""
    precision, one = _precision(a), _constant(a.type, 1.0)
    integers = ir.VectorType(ir.IntType(precision.bits), a.type.count)
    shift = _constant(integers, precision.mantissa_bits)
    bits = builder.bitcast(builder.fadd(a, one), integers)
    k = builder.sub(builder.lshr(bits, shift), _constant(integers, precision.exponent_bias))
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(k, shift)), a.type)
    rest = builder.select(
        builder.fcmp_ordered("<", builder.fadd(a, one), builder.fadd(one, one)),
        a,
        builder.fsub(mantissa, one),
    )
    small = ir.VectorType(ir.IntType(32), a.type.count)
    whole = builder.sitofp(builder.trunc(k, small) if precision.bits > 32 else k, a.type)
    return _multiply_add(
        builder, whole, _constant(a.type, math.log(2)), _emit_log1p_unit(builder, rest)
    )


define_binary(maximum, _emit_maximum)
define_binary(minimum, _emit_minimum)
define_binary(if_positive, _emit_if_positive)
define_unary(absolute, _emit_absolute)
define_unary(exp, _emit_exp)
define_unary(log1p, _emit_log1p)
define_unary(log1p_unit, _emit_log1p_unit)
