ctypedef void (*Task)(void *context, int part, char *scratch) noexcept nogil

cdef int thread_limit(int cap) noexcept nogil
cdef bint run_in_parallel(
    Task task, void *context, int count, int parts_each, char *scratch, Py_ssize_t scratch_bytes
) noexcept nogil
