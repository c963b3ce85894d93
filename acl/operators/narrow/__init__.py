"""Float inputs by weights that stay narrow in memory: blocks of 4-bit or 8-bit codes, float16 or bfloat16."""

from acl.operators.narrow.blocks import GatherBlocks, QuantizeBlocks
from acl.operators.narrow.packing import lossless_storage
from acl.operators.narrow.product import NarrowProduct

__all__ = ["GatherBlocks", "NarrowProduct", "QuantizeBlocks", "lossless_storage"]
