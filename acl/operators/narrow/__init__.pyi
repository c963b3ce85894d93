# What the package offers. Each name is imported on first use.
from acl.operators.narrow.blocks import GatherBlocks as GatherBlocks
from acl.operators.narrow.blocks import QuantizeBlocks as QuantizeBlocks
from acl.operators.narrow.packing import lossless_storage as lossless_storage
from acl.operators.narrow.product import NarrowProduct as NarrowProduct
