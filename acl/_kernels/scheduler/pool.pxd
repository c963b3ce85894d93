from acl._kernels.scheduler.plan cimport MAX_OPERANDS, Kernel, Window

cdef enum:
    COMING_WEIGHTS = 2


cdef struct Bytes:
    const char *start
    Py_ssize_t size


# It holds all that a part needs, since a worker waits as long for each pointer that it follows as for a short part.
cdef struct Job:
    Kernel run
    const void *parameters
    int split_dimension
    int threads
    int parts_each
    # What later jobs will read, each in equal shares. A thread that has to wait fetches its own meanwhile.
    Bytes[COMING_WEIGHTS] coming
    Window window
    char *operands[MAX_OPERANDS]


cdef int thread_limit(int cap) noexcept nogil
cdef bint run_in_parallel(const Job *job, char *scratch, Py_ssize_t scratch_bytes) noexcept nogil
