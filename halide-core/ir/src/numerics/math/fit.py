"""Derives coefficients.rs: `python fit.py > coefficients.rs`. Needs mpmath."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import mpmath as mp

mp.mp.dps = 70
POINTS = 500

Real: TypeAlias = Any  # A float or an `mp.mpf`.
Curve: TypeAlias = Callable[[Real], Real]
Fit: TypeAlias = tuple[list[Real], Real]  # The coefficients, and their worst error.


def minimax(
    xs: list[Real], ys: list[Real], weights: list[Real], powers: Sequence[int]
) -> Fit:
    """Remez's exchange on a grid: the best coefficients of `powers`."""
    n = len(powers)
    nodes = [round((i + 0.5) * len(xs) / (n + 1)) for i in range(n + 1)]
    for _ in range(40):
        rows = [
            [xs[i] ** p for p in powers] + [(-1) ** k / weights[i]]
            for k, i in enumerate(nodes)
        ]
        *found, level = mp.lu_solve(mp.matrix(rows), mp.matrix([ys[i] for i in nodes]))
        errors = [
            (y - mp.polyval(found[::-1], x) * x ** powers[0]) * w
            for x, y, w in zip(xs, ys, weights, strict=True)
        ]
        worst = max(map(abs, errors))
        peaks: list[int] = []
        for i, error in enumerate(errors):
            if not peaks or (error > 0) != (errors[peaks[-1]] > 0):
                peaks.append(i)
            elif abs(error) > abs(errors[peaks[-1]]):
                peaks[-1] = i
        while len(peaks) > n + 1:
            peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
        if worst < abs(level) * 1.01 or len(peaks) <= n:
            break
        nodes = peaks
    return found, worst


def fit(
    function: Curve, weight: Curve, low: Real, high: Real, terms: int, single: bool
) -> Fit:
    middle, radius = (mp.mpf(low) + high) / 2, (mp.mpf(high) - low) / 2
    xs = [middle - radius * mp.cospi((i + mp.mpf(0.5)) / POINTS) for i in range(POINTS)]
    ys, weights = [function(x) for x in xs], [abs(weight(x)) for x in xs]
    found, _ = minimax(xs, ys, weights, range(terms))
    if single and low == 0:
        # Round one coefficient at a time, and let the later ones make up for it.
        rest = ys
        for power in range(terms - 1):
            found[power] = to_single(found[power])
            rest = [y - found[power] * x**power for x, y in zip(xs, rest, strict=True)]
            found[power + 1 :], _ = minimax(xs, rest, weights, range(power + 1, terms))
    found = [to_single(c) if single else float(c) for c in found]
    worst = max(
        abs(y - mp.polyval(found[::-1], x)) * w
        for x, y, w in zip(xs, ys, weights, strict=True)
    )
    return found, worst


def to_single(value: Real) -> float:
    return struct.unpack("f", struct.pack("f", value))[0]


def of_square(function: Curve) -> Curve:
    return lambda z: function(mp.sqrt(z))


def odd_tail(function: Curve) -> tuple[Curve, Curve]:
    """For `function(x) = x + x³ P(x²)`: P, and the weight for a relative error."""
    return of_square(lambda x: (function(x) - x) / x**3), of_square(
        lambda x: x**3 / function(x)
    )


def exp_tail(r: Real) -> Real:
    return (mp.expm1(r) - r) / r**2


def ln_tail(s: Real) -> Real:
    return (2 * mp.atanh(s) - 2 * s) / s**3


R, S, Q = mp.ln(2) / 2 + 1e-4, (3 - 2 * mp.sqrt(2)) ** 2 + 1e-6, (mp.pi / 4) ** 2 + 1e-4
EXP2 = (lambda f: (2**f - 1) / f, lambda f: f / 2**f, -0.5, 0.5)
LN = (of_square(ln_tail), lambda z: z / 2, 0, S)

# Name, meaning, (function, weight, low, high), and the terms for `f32` and for `f64`.
Problem: TypeAlias = tuple[Curve, Curve, Real, Real]
TABLES: list[tuple[str, str, Problem, int | None, int | None]] = [
    (
        "EXP",
        "exp(r) = 1 + r + r² P(r)",
        (exp_tail, lambda r: r**2 / mp.exp(r), -R, R),
        5,
        10,
    ),
    (
        "EXP_M1",
        "exp_m1(r) = r + r² P(r)",
        (exp_tail, lambda r: r**2 / mp.expm1(r), -R, R),
        6,
        11,
    ),
    ("EXP2", "exp2(f) = 1 + f P(f)", EXP2, 6, 11),
    ("EXP2_FAST", "exp2(f) = 1 + f P(f)", EXP2, 4, 4),
    ("EXP2_FOR_POWF", "exp2(f) = 1 + f P(f)", EXP2, None, 6),
    ("LN", "2 atanh(s) = 2s + s³ P(s²)", LN, 3, 7),
    ("LN_FOR_POWF", "2 atanh(s) = 2s + s³ P(s²)", LN, None, 4),
    (
        "LN_EXTENDED",
        "2 atanh(s) = 2s + 2s³/3 + s⁵ P(s²)",
        (
            of_square(lambda s: (ln_tail(s) - mp.mpf(2) / 3) / s**2),
            lambda z: z * z / 2,
            0,
            S,
        ),
        None,
        8,
    ),
    (
        "LN_FAST",
        "ln(1 + f) = f P(f)",
        (
            lambda f: mp.log1p(f) / f,
            lambda f: f / mp.log1p(f),
            mp.sqrt(0.5) - 1,
            mp.sqrt(2) - 1,
        ),
        6,
        6,
    ),
    ("SIN", "sin(r) = r + r³ P(r²)", (*odd_tail(mp.sin), 0, Q), 3, 6),
    (
        "COS",
        "cos(r) = 1 - r²/2 + r⁴ P(r²)",
        (
            of_square(lambda r: (mp.cos(r) - 1 + r * r / 2) / r**4),
            lambda z: z * z,
            0,
            Q,
        ),
        3,
        6,
    ),
    ("ASIN", "asin(s) = s + s³ P(s²)", (*odd_tail(mp.asin), 0, 0.25), 5, 12),
    ("ATAN", "atan(t) = t + t³ P(t²)", (*odd_tail(mp.atan), 0, 1), 8, 20),
    (
        "ERF",
        "erf(x) = x + x P(x²)",
        (
            of_square(lambda x: mp.erf(x) / x - 1),
            of_square(lambda x: x / mp.erf(x)),
            0,
            1,
        ),
        7,
        12,
    ),
    (
        "ERFC",
        "erfc(1 + t) = exp(P(t))",
        (lambda t: mp.ln(mp.erfc(1 + t)), lambda t: mp.erfc(1 + t) + 1e-15, 0, 5),
        7,
        18,
    ),
]

print("//! Minimax polynomials, constant term first. Written by `fit.py`.")
print("#![allow(clippy::approx_constant)]\n\nuse super::Polynomial;")
for name, meaning, problem, *sizes in TABLES:
    fits = [
        fit(*problem, n, single) if n else ([], 0)
        for n, single in zip(sizes, [True, False], strict=True)
    ]
    errors = " and ".join(f"{float(worst):.1e}" for found, worst in fits if found)
    print(f"\n/// `{meaning}`, within {errors}.\n#[rustfmt::skip]")
    print(f"pub const {name}: Polynomial = Polynomial {{")
    for field, (found, _), digits in zip(
        ["single", "double"], fits, [8, 16], strict=True
    ):
        texts = [f"{c:.{digits}e}," if digits == 8 else f"{c!r}," for c in found]
        lines = "".join(
            f"\n        {' '.join(texts[i : i + 3])}" for i in range(0, len(texts), 3)
        )
        print(f"    {field}: &[{lines}\n    ]," if found else f"    {field}: &[],")
    print("};")

with mp.workprec(1400):
    words = [int(2 / mp.pi * 2 ** (64 * i)) % 2**64 for i in range(1, 20)]
print("\n/// The bits of 2/π after the point.")
print("#[rustfmt::skip]\npub const TWO_OVER_PI: [u64; 19] = [")
for i in range(0, len(words), 4):
    print("   ", " ".join(f"{word:#018x}," for word in words[i : i + 4]))
print("];\n")
for name, value in [
    ("LN_2", mp.ln(2)),
    ("LOG2_E", 1 / mp.ln(2)),
    ("LOG10_2", mp.log10(2)),
    ("LOG10_E", 1 / mp.ln(10)),
    ("HALF_PI", mp.pi / 2),
    ("TWO_THIRDS", mp.mpf(2) / 3),
]:
    head, tail = float(value), float(value - float(value))
    print(f"pub const {name}: [f64; 2] = [{head!r}, {tail!r}];")
