cdef class TensorFields:
    cdef public object _array, _quantization
