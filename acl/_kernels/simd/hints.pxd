"""Tells the compiler which way a branch usually goes. Cython defines both."""


cdef extern from * nogil:
    bint likely(bint condition)
    bint unlikely(bint condition)
