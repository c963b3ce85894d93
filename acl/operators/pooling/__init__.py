"""Max, average and L2 pooling in two and three dimensions, and unpooling."""

from acl.core.exports import lazy_exports

__getattr__, __dir__ = lazy_exports(__name__)
