"""The normal form of sums and products of sizes, by which a trace knows that two expressions are equal.

An *atom* is a size that is no sum or product of others, such as an input or a minimum; it is named by its register.
"""

from __future__ import annotations

from collections.abc import Mapping

Monomial = tuple[int, ...]  # Atoms, sorted. The constant term has none.
Polynomial = dict[Monomial, int]  # No coefficient is 0.


def constant(value: int) -> Polynomial:
    return {(): value} if value else {}


def atom(register: int) -> Polynomial:
    return {(register,): 1}


def is_constant(p: Polynomial) -> bool:
    return not p or (len(p) == 1 and () in p)


def add(p: Polynomial, q: Polynomial, factor: int = 1) -> Polynomial:
    """`p + factor * q`."""
    total = p.copy()
    for monomial, coefficient in q.items():
        if coefficient := total.pop(monomial, 0) + factor * coefficient:
            total[monomial] = coefficient
    return total


def multiply(p: Polynomial, q: Polynomial) -> Polynomial:
    if len(q) == 1 and () in q:
        return {monomial: coefficient * q[()] for monomial, coefficient in p.items()}
    total: Polynomial = {}
    for monomial, coefficient in p.items():
        total = add(total, {tuple(sorted(monomial + other)): each for other, each in q.items()}, coefficient)
    return total


def differ_by_a_constant(p: Polynomial, q: Polynomial) -> bool:
    return p | {(): 0} == q | {(): 0}


def divide(p: Polynomial, q: Polynomial) -> tuple[Polynomial, Polynomial]:
    """Quotient and remainder. Terms that q's leading one doesn't divide stay in the remainder."""
    if len(q) == 1 and () in q:
        whole = {monomial: each // q[()] for monomial, each in p.items() if each % q[()] == 0}
        return whole, {monomial: each for monomial, each in p.items() if monomial not in whole}
    quotient: Polynomial = {}
    divisor = _leading(q)
    while p:
        leading = _leading(p)
        atoms = list(leading)
        for each in divisor:
            if each not in atoms:
                return quotient, p
            atoms.remove(each)
        if p[leading] % q[divisor]:
            break
        term = {tuple(atoms): p[leading] // q[divisor]}
        quotient, p = add(quotient, term), add(p, multiply(term, q), -1)
    return quotient, p


def solve(p: Polynomial) -> tuple[int, Polynomial] | None:
    """An atom and its value where `p == 0`, if there is one that stands alone. The latest atom is preferred."""
    for monomial in sorted((each for each in p if len(each) == 1), reverse=True):
        rest = {other: coefficient for other, coefficient in p.items() if other != monomial}
        stands_alone = not any(monomial[0] in other for other in rest)
        if stands_alone and not any(coefficient % p[monomial] for coefficient in rest.values()):
            return monomial[0], {other: -coefficient // p[monomial] for other, coefficient in rest.items()}
    return None


def substitute(p: Polynomial, values: Mapping[int, Polynomial]) -> Polynomial:
    """With those atoms replaced, in their values too."""
    if not any(each in values for monomial in p for each in monomial):
        return p
    total: Polynomial = {}
    for monomial, coefficient in p.items():
        term = constant(coefficient)
        for each in monomial:
            term = multiply(term, substitute(values[each], values) if each in values else atom(each))
        total = add(total, term)
    return total


def _leading(p: Polynomial) -> Monomial:
    return max(p, key=lambda monomial: (len(monomial), monomial[::-1]))
