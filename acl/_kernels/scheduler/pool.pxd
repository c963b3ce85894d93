ctypedef void (*Task)(void *context, int part, char *scratch) noexcept nogil


cdef struct Job:
    Task task
    void *context
    int threads
    int parts_each
    # What a later job will read, in equal shares. A thread that has to wait fetches its own meanwhile.
    const char *coming
    Py_ssize_t coming_bytes


cdef int thread_limit(int cap) noexcept nogil
cdef bint run_in_parallel(Job given, char *scratch, Py_ssize_t scratch_bytes) noexcept nogil
