"""Max, average and L2 pooling in two and three dimensions, and unpooling."""

from acl.operators.pooling.info import Pooling3dLayerInfo, PoolingLayerInfo, PoolingType
from acl.operators.pooling.operator import Pooling
from acl.operators.pooling.unpooling import MaxUnpooling

__all__ = ["MaxUnpooling", "Pooling", "Pooling3dLayerInfo", "PoolingLayerInfo", "PoolingType"]
