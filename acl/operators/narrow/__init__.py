"""Float inputs by weights that stay narrow in memory: blocks of 4-bit or 8-bit codes, float16 or bfloat16."""

from acl.core.exports import lazy_exports

__getattr__, __dir__ = lazy_exports(__name__)
