"""The thread pool.

The caller is thread 0. Each thread owns a run of consecutive parts, so that repeated calls find their data in the same
core's cache, and takes over the others' parts once it has finished. A job therefore never waits for a worker to wake.
"""

from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free

from acl._kernels.scheduler cimport threading as t
from acl._kernels.scheduler.buffer cimport Buffer, reserve

cdef extern from *:
    """
    /* threadpoolctl knows the module by this. */
    __attribute__((visibility("default"))) const char acl_thread_pool = 1;
    """

cdef enum:
    MOST_THREADS = 1024
    BUSY_SPIN_NANOSECONDS = 30_000  # After this a waiting thread offers its core to others.
    SPIN_NANOSECONDS = 400_000  # After this a worker sleeps. It spans the Python code between two calls.

MAX_THREADS = MOST_THREADS


cdef struct Thread:
    char[128] before  # Keeps `unclaimed` on cache lines of its own.
    int unclaimed
    int is_asleep
    int index
    char[128] after
    bint was_woken
    Buffer scratch
    t.pthread_mutex_t mutex
    t.pthread_cond_t alarm


cdef struct Job:
    Task task
    void *context
    int parts_each
    int unfinished


cdef Thread caller
cdef Thread *threads[MOST_THREADS]
cdef int started = 1
cdef int limit = 1
cdef int is_taken = False
cdef Job job


cdef bint run_one_part(Thread *owner, Thread *runner) noexcept nogil:
    """Claim and run one of `owner`'s parts. The job is read only after a claim, which keeps it alive."""
    cdef int left = t.load_relaxed(&owner.unclaimed)
    while left > 0 and not t.replace_acquire(&owner.unclaimed, left, left - 1):
        left = t.load_relaxed(&owner.unclaimed)
    if left <= 0:
        return False
    job.task(job.context, (owner.index + 1) * job.parts_each - left, runner.scratch.data)
    t.subtract_release(&job.unfinished, 1)
    return True


cdef void work(Thread *runner) noexcept nogil:
    cdef int step, count = t.load_acquire(&started)
    for step in range(count):
        while run_one_part(threads[(runner.index + step) % count], runner):
            pass


cdef int64_t relax(int64_t since) noexcept nogil:
    """Wait a moment, and return how long the wait has lasted."""
    cdef int64_t waited = t.nanoseconds_now() - since
    if waited < BUSY_SPIN_NANOSECONDS:
        t.pause_briefly()
    else:
        t.sched_yield()
    return waited


cdef void sleep_until_woken(Thread *worker) noexcept nogil:
    t.pthread_mutex_lock(&worker.mutex)
    # Either this thread sees the new parts, or the caller sees it asleep: both sides write, then read, in one order.
    t.store_ordered(&worker.is_asleep, True)
    while not worker.was_woken and t.load_ordered(&worker.unclaimed) == 0:
        t.pthread_cond_wait(&worker.alarm, &worker.mutex)
    worker.was_woken = False
    t.store_ordered(&worker.is_asleep, False)
    t.pthread_mutex_unlock(&worker.mutex)


cdef void wake(Thread *worker) noexcept nogil:
    if t.load_ordered(&worker.is_asleep):
        t.pthread_mutex_lock(&worker.mutex)
        worker.was_woken = True
        t.pthread_mutex_unlock(&worker.mutex)
        t.pthread_cond_signal(&worker.alarm)


cdef void *serve(void *argument) noexcept nogil:
    cdef Thread *worker = <Thread *>argument
    cdef int64_t idle_since
    t.use_default_float_mode()
    while True:
        idle_since = t.nanoseconds_now()
        while t.load_acquire(&worker.unclaimed) == 0:
            if relax(idle_since) > SPIN_NANOSECONDS:
                sleep_until_woken(worker)
                idle_since = t.nanoseconds_now()
        work(worker)


cdef bint start_worker() noexcept nogil:
    cdef Thread *worker = <Thread *>calloc(1, sizeof(Thread))
    if worker == NULL:
        return False
    worker.index = started
    t.pthread_mutex_init(&worker.mutex, NULL)
    t.pthread_cond_init(&worker.alarm, NULL)
    if not t.start_detached_thread(serve, worker):
        free(worker)
        return False
    threads[started] = worker
    t.store_release(&started, started + 1)
    return True


cdef bint run_in_parallel(
    Task task, void *context, int count, int parts_each, char *scratch, Py_ssize_t scratch_bytes
) noexcept nogil:
    """Run `count * parts_each` parts of a task. False, with nothing done, if the caller has to work alone."""
    global job
    cdef int index
    cdef int64_t since
    if not t.replace_acquire(&is_taken, False, True):
        return False
    if not prepare_workers(count, scratch_bytes):
        t.store_release(&is_taken, False)
        return False
    job = Job(task, context, parts_each, count * parts_each)
    caller.scratch.data = scratch
    for index in range(count):
        t.store_ordered(&threads[index].unclaimed, parts_each)
    for index in range(1, count):
        wake(threads[index])
    work(&caller)
    if t.load_acquire(&job.unfinished):
        since = t.nanoseconds_now()
        while t.load_acquire(&job.unfinished):
            relax(since)
    t.store_release(&is_taken, False)
    return True


cdef int reachable = MOST_THREADS  # Lowered when the system refuses a thread.
cdef Py_ssize_t reserved_bytes = 0


cdef bint prepare_workers(int count, Py_ssize_t scratch_bytes) noexcept nogil:
    """Start threads and grow their scratch. Any worker may take over a part, so all of them need the scratch."""
    global reserved_bytes
    cdef int index
    while started < count:
        if not start_worker():
            t.store_relaxed(&reachable, started)
            return False
        reserved_bytes = 0
    if scratch_bytes > reserved_bytes:
        reserved_bytes = 0
        for index in range(1, started):
            if not reserve(&threads[index].scratch, scratch_bytes):
                return False
        reserved_bytes = scratch_bytes
    return True


cdef int thread_limit(int cap) noexcept nogil:
    """`cap` stands in for the process's setting, unless it is 0."""
    return min(cap or t.load_relaxed(&limit), t.load_relaxed(&reachable))


cdef void forget_workers() noexcept nogil:
    """A forked child has only the thread that forked."""
    global started, is_taken, reachable
    started, is_taken, reachable, caller.unclaimed = 1, False, MOST_THREADS, 0


def set_limit(int count):
    t.store_relaxed(&limit, max(1, min(count, MOST_THREADS)))
    t.store_relaxed(&reachable, MOST_THREADS)


def get_limit():
    return t.load_relaxed(&limit)


threads[0] = &caller
t.pthread_atfork(NULL, NULL, forget_workers)
