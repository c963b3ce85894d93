"""Write out the steps that no pass has recognised."""

from acl.graph.ir.primitives import Composite
from acl.graph.passes.rewriting import Rules

RULES: Rules = dict.fromkeys(Composite.__subclasses__(), lambda composite: composite.expanded())
