# What the package offers. Each name is imported on first use.
from acl.operators.attention.dot_product import Attention as Attention
from acl.operators.attention.positions import Rotary as Rotary
from acl.operators.attention.positions import WriteRows as WriteRows
