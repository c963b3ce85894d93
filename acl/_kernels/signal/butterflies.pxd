"""An `Element` is one complex number of each of a vector's lines. A `Factor` is the same for all lines."""

from acl._kernels.simd cimport Vec


cdef extern from "signal/butterflies.h" nogil:
    enum:
        LARGEST_RADIX

    ctypedef struct Element:
        Vec re, im

    ctypedef struct Factor:
        float re, im

    ctypedef struct Stage:
        int radix
        Py_ssize_t span
        const Factor *factors

    Element element(Vec re, Vec im)
    Element plus(Element a, Element b)
    Element minus(Element a, Element b)
    Element times(Element a, Element b)
    Element conjugate(Element a)
    Element repeated(const Factor *a)
    void run_stages(const Stage *stages, int count, Element *x)
