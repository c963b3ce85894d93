# What the package offers. Each name is imported on first use.
from acl.operators.reduction.operator import ArgMinMax as ArgMinMax
from acl.operators.reduction.operator import Mean as Mean
from acl.operators.reduction.operator import Reduction as Reduction
from acl.operators.reduction.operator import ReductionType as ReductionType
