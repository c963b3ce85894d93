"""Reductions over any axes, the statistics that are made of them, and top-k."""

from acl.operators.reduction.operator import ArgMinMax, Mean, Reduction, ReductionType

__all__ = ["ArgMinMax", "Mean", "Reduction", "ReductionType"]
