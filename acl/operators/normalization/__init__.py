"""Softmax and the normalisations."""

from acl.operators.normalization.layers import L2Normalization, LayerNormalization, RMSNormalization, Standardization
from acl.operators.normalization.softmax import LogSoftmax, Softmax

__all__ = ["L2Normalization", "LayerNormalization", "LogSoftmax", "RMSNormalization", "Softmax", "Standardization"]
