"""Views another library's tensor through DLPack's C interface. PyTorch's `__array__` takes longer than a small call."""

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef enum:
    MAJOR_VERSION = 1
    CPU = 1
    SIGNED = 0, UNSIGNED = 1, FLOAT = 2, BOOLEAN = 6
    MOST_AXES = 32  # NumPy 1's limit.


# DLManagedTensorVersioned, with its members' members written out.
cdef struct Managed:
    uint32_t major, minor
    void *context
    void (*release)(Managed *) noexcept
    uint64_t flags
    char *data
    int32_t device, device_index, rank
    uint8_t kind, bits
    uint16_t lanes
    const int64_t *shape
    const int64_t *strides  # In elements.
    uint64_t offset


# The start of DLPackExchangeAPI.
cdef struct Exchange:
    uint32_t major, minor
    void *older
    void *allocate
    int (*export)(PyObject *tensor, Managed **exported) except -1


cdef inline void release(capsule) noexcept:
    cdef Managed *managed = <Managed *>PyCapsule_GetPointer(capsule, NULL)
    if managed.release != NULL:
        managed.release(managed)


cdef inline int numpy_type(int kind, int bits) noexcept:
    """NPY_NOTYPE for one that no kernel takes."""
    if bits == 8 and kind in (SIGNED, UNSIGNED, BOOLEAN):
        return cnp.NPY_INT8 if kind == SIGNED else cnp.NPY_UINT8 if kind == UNSIGNED else cnp.NPY_BOOL
    if kind not in (SIGNED, UNSIGNED, FLOAT):
        return cnp.NPY_NOTYPE
    if bits == 16:
        return cnp.NPY_INT16 if kind == SIGNED else cnp.NPY_UINT16 if kind == UNSIGNED else cnp.NPY_FLOAT16
    if bits == 32:
        return cnp.NPY_INT32 if kind == SIGNED else cnp.NPY_UINT32 if kind == UNSIGNED else cnp.NPY_FLOAT32
    if bits == 64:
        return cnp.NPY_INT64 if kind == SIGNED else cnp.NPY_UINT64 if kind == UNSIGNED else cnp.NPY_FLOAT64
    return cnp.NPY_NOTYPE


cdef inline exchanged(tensor):
    """An array over its memory. None for anything but a plain tensor on the CPU, which is then converted or refused.

    A subclass may mean something else by its elements, so the interface must be the type's own.
    """
    cdef Managed *managed
    cdef cnp.npy_intp[MOST_AXES] shape, strides
    cdef int axis
    interface = type(tensor).__dict__.get("__dlpack_c_exchange_api__")
    if not PyCapsule_IsValid(interface, "dlpack_exchange_api"):
        return None
    cdef const Exchange *exchange = <const Exchange *>PyCapsule_GetPointer(interface, "dlpack_exchange_api")
    try:
        # DLPack says nothing of PyTorch's gradients, or of a sign that it has yet to apply.
        if exchange.major != MAJOR_VERSION or tensor.requires_grad or tensor.is_neg():
            return None
        exchange.export(<PyObject *>tensor, &managed)
    except (AttributeError, BufferError, RuntimeError):
        return None
    owner = PyCapsule_New(managed, NULL, release)
    if managed.major != MAJOR_VERSION or managed.flags or managed.device != CPU or managed.lanes != 1:
        return None
    cdef int dtype = numpy_type(managed.kind, managed.bits)
    if dtype == cnp.NPY_NOTYPE or managed.data == NULL or managed.strides == NULL or managed.rank > MOST_AXES:
        return None
    for axis in range(managed.rank):
        shape[axis], strides[axis] = managed.shape[axis], managed.strides[axis] * (managed.bits // 8)
    cdef char *start = managed.data + managed.offset
    array = cnp.PyArray_New(cnp.ndarray, managed.rank, shape, dtype, strides, start, 0, cnp.NPY_ARRAY_WRITEABLE, None)
    cnp.set_array_base(array, owner)
    return array
