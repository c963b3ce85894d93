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
    void prefetch "__builtin_prefetch" (const void *address, int is_written, int locality) nogil

cdef enum:
    MOST_THREADS = 1024
    BUSY_SPIN_NANOSECONDS = 30_000  # After this a waiting thread offers its core to others.
    SPIN_NANOSECONDS = 400_000  # After this a worker sleeps. It spans the Python code between two calls.
    LINE_BYTES = 64
    BURST_BYTES = 512  # Fetched between two looks for work.
    MOST_FETCHED_BYTES = 1 << 20  # More would leave the caches before it is read.

MAX_THREADS = MOST_THREADS


# A thread's share of a job's `coming` bytes.
cdef struct Share:
    const char *start
    Py_ssize_t size
    Py_ssize_t fetched


cdef struct Thread:
    char[128] before  # Keeps `unclaimed` on cache lines of its own.
    int unclaimed
    int is_asleep
    int index
    char[128] after
    bint was_woken
    Share coming
    Buffer scratch
    t.pthread_mutex_t mutex
    t.pthread_cond_t alarm


cdef struct Current:
    Job job
    int unfinished


cdef Thread caller
cdef Thread *threads[MOST_THREADS]
cdef int started = 1
cdef int limit = 1
cdef int is_taken = False
cdef Current current


cdef inline void note_coming(Thread *thread, const Job *job) noexcept nogil:
    """Several jobs in a row may name the same bytes, and what has been fetched stays so."""
    cdef Py_ssize_t size = job.coming_bytes // job.threads if thread.index < job.threads else 0
    cdef const char *start = job.coming + thread.index * size
    if start != thread.coming.start:
        thread.coming = Share(start, min(size, <Py_ssize_t>MOST_FETCHED_BYTES), 0)


cdef bint fetch_some(Share *share) noexcept nogil:
    """False once it has all been fetched. A prefetch never faults, so the memory may have been freed."""
    cdef Py_ssize_t line
    if share.fetched >= share.size:
        return False
    for line in range(BURST_BYTES // LINE_BYTES):
        prefetch(share.start + share.fetched + line * LINE_BYTES, False, 2)
    share.fetched += BURST_BYTES
    return True


cdef bint run_one_part(Thread *owner, Thread *runner) noexcept nogil:
    """Claim and run one of `owner`'s parts. The job is read only after a claim, which keeps it alive."""
    cdef int left = t.load_relaxed(&owner.unclaimed)
    while left > 0 and not t.replace_acquire(&owner.unclaimed, left, left - 1):
        left = t.load_relaxed(&owner.unclaimed)
    if left <= 0:
        return False
    cdef const Job *job = &current.job
    note_coming(runner, job)
    job.task(job.context, (owner.index + 1) * job.parts_each - left, runner.scratch.data)
    t.subtract_release(&current.unfinished, 1)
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
            if not fetch_some(&worker.coming) and relax(idle_since) > SPIN_NANOSECONDS:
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


cdef bint run_in_parallel(Job given, char *scratch, Py_ssize_t scratch_bytes) noexcept nogil:
    """False, with nothing done, if the caller has to work alone."""
    global current
    cdef int index
    cdef int64_t since
    if not t.replace_acquire(&is_taken, False, True):
        return False
    if not prepare_workers(given.threads, scratch_bytes):
        t.store_release(&is_taken, False)
        return False
    current = Current(given, given.threads * given.parts_each)
    caller.scratch.data = scratch
    for index in range(given.threads):
        t.store_ordered(&threads[index].unclaimed, given.parts_each)
    for index in range(1, given.threads):
        wake(threads[index])
    work(&caller)
    if t.load_acquire(&current.unfinished):
        since = t.nanoseconds_now()
        while t.load_acquire(&current.unfinished):
            if not fetch_some(&caller.coming):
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
