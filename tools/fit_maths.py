"""Prints the coefficients of the maths headers in acl/_kernels/simd, lowest power first."""

import itertools
import math

import numpy as np

erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)


def nodes(low: float, high: float, count: int = 600) -> np.ndarray:
    return low + (high - low) * (1 - np.cos((np.arange(count) + 0.5) * np.pi / count)) / 2


def show(coefficients: np.ndarray) -> None:
    print("   ", ", ".join(f"{np.float32(each)!s}f" for each in coefficients))


def fit(name: str, x: np.ndarray, y: np.ndarray, weight: np.ndarray, degree: int, divisor_degree: int = 0) -> None:
    """The minimax P(x) / Q(x) with Q(0) = 1, by Lawson's reweighted least squares."""
    above, below = (np.vander(x, count + 1, increasing=True) for count in (degree, divisor_degree))
    system, emphasis, divisor = np.hstack([above, -y[:, None] * below[:, 1:]]), np.ones_like(x), np.ones_like(x)
    norms = np.linalg.norm(system, axis=0)
    for step in range(200):
        rows = weight * np.sqrt(emphasis) / abs(divisor)
        solution = np.linalg.lstsq(system / norms * rows[:, None], y * rows, rcond=None)[0] / norms
        p, q = solution[: degree + 1], np.append(1, solution[degree + 1 :])
        divisor = below @ q
        error = abs(above @ p / divisor - y) * weight
        if step >= 10:
            emphasis = emphasis * error / (emphasis @ error) + 1e-12
    print(f"{name}: {error.max():.2g}")
    for coefficients in (p, q)[: 1 + bool(divisor_degree)]:
        show(coefficients)


def fit_gelu_pieces(count: int = 32, per_unit: float = 5.8125) -> None:
    """Cubics through Chebyshev nodes. The first passes through 0, and the last is 0."""
    pieces, error = np.zeros((count, 4)), 0.0
    for index in range(count - 1):
        low, high = max(index - 0.5, 0) / per_unit, (index + 0.5) / per_unit
        t, dense = nodes(low, high, 4) if index else np.append(0, nodes(low, high, 3)), nodes(low, high)
        pieces[index] = np.linalg.solve(np.vander(t, increasing=True), -t * erfc(t / 2**0.5) / 2)
        error = max(error, abs(np.polyval(pieces[index, ::-1], dense) + dense * erfc(dense / 2**0.5) / 2).max())
    print(f"-t times the normal tail, a piece per column: {error:.2g}")
    for coefficients in pieces.T:
        show(coefficients)


def tabulate_logarithm(count: int = 32, below_one: float = 18.5) -> None:
    """For each piece of a binade, a reciprocal c so short that m * c - 1 is exact, and -log(c) in two parts."""
    bits = np.float32(1).view("int32") + (np.arange(count + 1) - below_one) * 2**23 / count
    edges = bits.astype("int32").view("float32")
    reciprocals = []
    for low, high in itertools.pairwise(edges.tolist()):
        for places in range(12, 0, -1):
            c = 1.0 if low < 1 < high else round(2**places * 2 / (low + high)) / 2**places
            if max(1 - low * c, high * c - 1) < 2**24 * np.spacing(np.float32(low)) / 2**places:
                break
        reciprocals.append(c)
    logarithms = -np.log(reciprocals)
    coarse = np.round(logarithms * 2**16) / 2**16
    print("reciprocals, and their logarithms negated:")
    for column in (np.array(reciprocals), coarse, logarithms - coarse):
        show(column)


def fit_scaled_erfc(centre: float = 4.0, degree: int = 22) -> None:
    """For float64. Each z is so short that its square is exact, and the fit averages the samples' rounding away."""
    u = nodes(-1, (26.5 - centre) / (26.5 + centre), 4000)
    z = (centre * (1 + u) / (1 - u)).astype("float32").astype("float64")
    u, y = (z - centre) / (z + centre), erfc(z) * np.exp(z * z) * (1 + 2 * z)
    series = np.polynomial.Chebyshev.fit(u, y, degree, domain=(-1, 1))
    series += np.polynomial.Chebyshev.fit(u, (y - series(u.astype("longdouble"))).astype("float64"), degree, (-1, 1))
    print("(1 + 2z) exp(z^2) erfc(z), in (z - 4) / (z + 4):")
    print("   ", ", ".join(map(repr, np.polynomial.chebyshev.cheb2poly(series.coef).tolist())))


def main() -> None:
    r = nodes(-0.3467, 0.3467)
    fit("(expm1(r) - r) / r^2", r, (np.expm1(r) - r) / r**2, abs(r**2 / np.expm1(r)), 4)
    fit("expm1(r) / r", r, np.expm1(r) / r, abs(r) / np.exp(r), 4)
    f = nodes(-0.5, 0.5)
    fit("(2^f - 1) / f", f, (2**f - 1) / f, abs(f) / 2**f, 3)
    m = nodes(0.5**0.5 - 1, 2**0.5 - 1)
    fit("(log1p(m) - m) / m^2", m, (np.log1p(m) - m) / m**2, abs(m**2 / np.log1p(m)), 7)
    e = nodes(0, 1)
    fit("(log1p(e) - e) / e^2", e, (np.log1p(e) - e) / e**2, e**2 / np.log1p(e), 7)
    fit("atan(e) / e in turns, in e^2", e**2, np.arctan(e) / e / (2 * np.pi), e / np.arctan(e) * 2 * np.pi, 8)
    r = nodes(0, 1.59)
    fit("(sin(r) - r) / r^3, in r^2", r**2, (np.sin(r) - r) / r**3, r**3 / np.sin(r), 3)
    x = nodes(0, 8.5)
    fit("tanh(x) / x, in x^2", x**2, np.tanh(x) / x, x / np.tanh(x), 4, 4)
    x = nodes(0, 4)
    fit("erf(x) / x, in x^2", x**2, erf(x) / x, x / erf(x), 5, 5)
    t = nodes(0, 5.5)
    tail = erfc(t / 2**0.5) / 2
    fit("the 32nd root of the normal tail, in -t", -t, tail ** (1 / 32), 32 * tail ** (31 / 32) * np.maximum(t, 0.1), 5)
    fit_gelu_pieces()
    fit_scaled_erfc()
    tabulate_logarithm()


if __name__ == "__main__":
    main()
