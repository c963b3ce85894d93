# What the package offers. Each name is imported on first use.
from acl.operators.movement.indexing import Gather as Gather
from acl.operators.movement.shapes import Copy as Copy
from acl.operators.movement.shapes import Permute as Permute
from acl.operators.movement.strided import copy_plan as copy_plan
