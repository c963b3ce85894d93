"""SIMD operators for NumPy."""

from acl.core.errors import Error as Error
