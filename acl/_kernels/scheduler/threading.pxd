from libc.stdint cimport int64_t


cdef extern from "scheduler/threading.h" nogil:
    int load_relaxed(int *address)
    int load_acquire(int *address)
    int load_ordered(int *address)
    void store_relaxed(int *address, int value)
    void store_release(int *address, int value)
    void store_ordered(int *address, int value)
    void subtract_release(int *address, int value)
    bint replace_acquire(int *address, int expected, int value)
    void pause_briefly()
    int sched_yield()
    int64_t nanoseconds_now()
    bint start_detached_thread(void *(*body)(void *) noexcept nogil, void *argument)
    void use_default_float_mode()

    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    ctypedef unsigned pthread_key_t

    int pthread_mutex_init(pthread_mutex_t *mutex, void *attributes)
    int pthread_mutex_lock(pthread_mutex_t *mutex)
    int pthread_mutex_unlock(pthread_mutex_t *mutex)
    int pthread_cond_init(pthread_cond_t *condition, void *attributes)
    int pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
    int pthread_cond_signal(pthread_cond_t *condition)
    int pthread_atfork(void *before, void *in_parent, void (*in_child)() noexcept nogil)
    int pthread_key_create(pthread_key_t *key, void (*release)(void *) noexcept nogil)
    void *pthread_getspecific(pthread_key_t key)
    int pthread_setspecific(pthread_key_t key, void *value)
