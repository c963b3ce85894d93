from acl._kernels.scheduler.values cimport Arenas


cdef dense(value)
cdef list run_executable(executable, list inputs, Arenas arenas)
