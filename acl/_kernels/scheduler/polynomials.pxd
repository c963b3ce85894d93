"""The normal form of sums and products of sizes, by which a trace knows that two expressions are equal.

An *atom* is a size that is no sum or product of others, such as an input or a minimum; it is named by its register.
A monomial is a sorted tuple of atoms, and the constant term has none. A polynomial is a dict from monomials to their
coefficients, of which none is 0.
"""


cdef inline dict constant(value):
    return {(): value} if value else {}


cdef inline dict atom(register):
    return {(register,): 1}


cdef inline bint is_constant(dict p) except -1:
    return not p or (len(p) == 1 and () in p)


cdef inline dict add(dict p, dict q, factor):
    """`p + factor * q`."""
    cdef dict total = p.copy()
    for monomial, coefficient in q.items():
        coefficient = total.pop(monomial, 0) + factor * coefficient
        if coefficient:
            total[monomial] = coefficient
    return total


cdef inline dict multiply(dict p, dict q):
    if len(q) == 1 and () in q:
        return add({}, p, q[()])
    cdef dict total = {}
    for monomial, coefficient in p.items():
        total = add(total, {tuple(sorted(monomial + other)): each for other, each in q.items()}, coefficient)
    return total


cdef inline tuple leading(dict p):
    return max([(len(monomial), monomial[::-1]) for monomial in p])[1][::-1]


cdef inline tuple divide(dict p, dict q):
    """Quotient and remainder. Terms that q's leading one doesn't divide stay in the remainder."""
    cdef dict quotient = {}, term
    if len(q) == 1 and () in q:
        quotient = {monomial: each // q[()] for monomial, each in p.items() if each % q[()] == 0}
        return quotient, {monomial: each for monomial, each in p.items() if monomial not in quotient}
    divisor = leading(q)
    while p:
        first = leading(p)
        atoms = list(first)
        for each in divisor:
            if each not in atoms:
                return quotient, p
            atoms.remove(each)
        if p[first] % q[divisor]:
            break
        term = {tuple(atoms): p[first] // q[divisor]}
        quotient, p = add(quotient, term, 1), add(p, multiply(term, q), -1)
    return quotient, p


cdef inline tuple solve(dict p):
    """An atom and its value where `p == 0`, if there is one that stands alone. The latest atom is preferred."""
    cdef dict rest
    for monomial in reversed(sorted([each for each in p if len(each) == 1])):
        rest = p.copy()
        factor = rest.pop(monomial)
        if not any([monomial[0] in other or coefficient % factor for other, coefficient in rest.items()]):
            return monomial[0], {other: -coefficient // factor for other, coefficient in rest.items()}
    return None


cdef inline dict substitute(dict p, dict values):
    """With those atoms replaced, in their values too."""
    cdef dict total, term
    while [each for monomial in p for each in monomial if each in values]:
        total = {}
        for monomial, coefficient in p.items():
            term = constant(coefficient)
            for each in monomial:
                term = multiply(term, values[each] if each in values else atom(each))
            total = add(total, term, 1)
        p = total
    return p
