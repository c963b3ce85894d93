# What the package offers. Each name is imported on first use.
from acl.operators.pooling.info import Pooling3dLayerInfo as Pooling3dLayerInfo
from acl.operators.pooling.info import PoolingLayerInfo as PoolingLayerInfo
from acl.operators.pooling.info import PoolingType as PoolingType
from acl.operators.pooling.operator import Pooling as Pooling
from acl.operators.pooling.unpooling import MaxUnpooling as MaxUnpooling
