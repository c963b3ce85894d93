# What the package offers. Each name is imported on first use.
from acl.operators.normalization.layers import L2Normalization as L2Normalization
from acl.operators.normalization.layers import LayerNormalization as LayerNormalization
from acl.operators.normalization.layers import RMSNormalization as RMSNormalization
from acl.operators.normalization.layers import Standardization as Standardization
from acl.operators.normalization.softmax import LogSoftmax as LogSoftmax
from acl.operators.normalization.softmax import Softmax as Softmax
