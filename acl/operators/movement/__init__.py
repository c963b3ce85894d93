"""Operators that move elements without computing. Other operators nest `copy_plan` and `Permute` in their programs."""

from acl.operators.movement.indexing import Gather
from acl.operators.movement.shapes import Copy, Permute
from acl.operators.movement.strided import copy_plan

__all__ = ["Copy", "Gather", "Permute", "copy_plan"]
