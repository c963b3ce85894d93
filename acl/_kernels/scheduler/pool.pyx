"""The thread pool.

The caller is thread 0. Each thread owns a run of consecutive parts, so that repeated calls find their data in the same
core's cache, and takes over the others' parts once it has finished. A job therefore never waits for a worker to wake.
"""

from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free

from acl._kernels.scheduler cimport threading as t
from acl._kernels.scheduler.buffer cimport Buffer, reserve
from acl._kernels.scheduler.cache_line cimport LINE_BYTES
from acl._kernels.scheduler.plan cimport Window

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
    Share[COMING_WEIGHTS] coming
    Buffer scratch
    t.pthread_mutex_t mutex
    t.pthread_cond_t alarm


# Passing a cache line between cores can take 200 ns, so what one side writes is kept apart from the rest.
cdef struct Current:
    char[128] before
    Job job
    char[128] between
    int unfinished  # The parts that no worker has finished. The caller counts its own.
    char[128] after
    int is_taken
    char[128] end


cdef Thread caller
cdef Thread *threads[MOST_THREADS]
cdef int started = 1
cdef int limit = 1
cdef Current current


cdef inline void note_coming(Thread *thread, const Job *job) noexcept nogil:
    """Several jobs in a row may name the same bytes, and what has been fetched stays so."""
    cdef Py_ssize_t size
    cdef Share share
    cdef int index, later
    for index in range(COMING_WEIGHTS):
        size = job.coming[index].size // job.threads if thread.index < job.threads else 0
        share = Share(job.coming[index].start + thread.index * size, min(size, <Py_ssize_t>MOST_FETCHED_BYTES), 0)
        for later in range(index, COMING_WEIGHTS):
            if thread.coming[later].start == share.start:
                share.fetched = thread.coming[later].fetched
        thread.coming[index] = share


cdef bint fetch_some(Thread *thread) noexcept nogil:
    """False once it has all been fetched. A prefetch never faults, so the memory may have been freed."""
    cdef Py_ssize_t line
    cdef Share *share = thread.coming
    while share.fetched >= share.size:
        share += 1
        if share == thread.coming + <int>COMING_WEIGHTS:
            return False
    for line in range(BURST_BYTES // LINE_BYTES):
        prefetch(share.start + share.fetched + line * LINE_BYTES, False, 2)
    share.fetched += BURST_BYTES
    return True


cdef inline void run_part(Job *job, int part, char *scratch) noexcept nogil:
    cdef Window window = job.window
    cdef int dimension = job.split_dimension, parts = job.threads * job.parts_each
    cdef Py_ssize_t share = window.stop[dimension] // parts, extra = window.stop[dimension] % parts
    window.start[dimension] = part * share + min(part, extra)
    window.stop[dimension] = window.start[dimension] + share + (part < extra)
    job.run(job.parameters, job.operands, &window, scratch)


cdef bint run_one_part(Thread *owner, Thread *runner) noexcept nogil:
    """Claim and run one of `owner`'s parts. The job is read only after a claim, which keeps it alive."""
    cdef int left = t.load_relaxed(&owner.unclaimed)
    while left > 0 and not t.replace_acquire(&owner.unclaimed, left, left - 1):
        left = t.load_relaxed(&owner.unclaimed)
    if left <= 0:
        return False
    note_coming(runner, &current.job)
    run_part(&current.job, (owner.index + 1) * current.job.parts_each - left, runner.scratch.data)
    return True


cdef void work(Thread *worker) noexcept nogil:
    cdef int step, count = t.load_acquire(&started)
    cdef size_t line
    for line in range(sizeof(Job) // LINE_BYTES + 1):  # It arrives while the first part is claimed.
        prefetch(<char *>&current.job + line * LINE_BYTES, False, 3)
    for step in range(count):
        while run_one_part(threads[(worker.index + step) % count], worker):
            t.subtract_release(&current.unfinished, 1)


cdef void work_and_wait(int count) noexcept nogil:
    """The caller's side of a job for so many threads."""
    cdef int index, own = 0
    for index in range(count):
        while run_one_part(threads[index], &caller):
            own += 1
        if t.load_acquire(&current.unfinished) == own:
            return
    cdef int64_t since = t.nanoseconds_now()
    while t.load_acquire(&current.unfinished) != own:
        if not fetch_some(&caller):
            relax(since)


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
            if not fetch_some(worker) and relax(idle_since) > SPIN_NANOSECONDS:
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


cdef bint run_in_parallel(const Job *job, char *scratch, Py_ssize_t scratch_bytes) noexcept nogil:
    """False, with nothing done, if the caller has to work alone."""
    cdef int index
    if not t.replace_acquire(&current.is_taken, False, True):
        return False
    if not prepare_workers(job.threads, scratch_bytes):
        t.store_release(&current.is_taken, False)
        return False
    current.job, caller.scratch.data = job[0], scratch
    t.store_relaxed(&current.unfinished, job.threads * job.parts_each)
    t.store_release(&caller.unclaimed, job.parts_each)
    for index in range(1, job.threads):
        t.store_ordered(&threads[index].unclaimed, job.parts_each)
    for index in range(1, job.threads):
        wake(threads[index])
    work_and_wait(job.threads)
    t.store_release(&current.is_taken, False)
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
            if not reserve(&threads[index].scratch, scratch_bytes, False):
                return False
        reserved_bytes = scratch_bytes
    return True


cdef int thread_limit(int cap) noexcept nogil:
    """`cap` stands in for the process's setting, unless it is 0."""
    return min(cap or t.load_relaxed(&limit), t.load_relaxed(&reachable))


cdef void forget_workers() noexcept nogil:
    """A forked child has only the thread that forked."""
    global started, reachable
    started, current.is_taken, reachable, caller.unclaimed = 1, False, MOST_THREADS, 0


def set_limit(int count):
    t.store_relaxed(&limit, max(1, min(count, MOST_THREADS)))
    t.store_relaxed(&reachable, MOST_THREADS)


def get_limit():
    return t.load_relaxed(&limit)


threads[0] = &caller
t.pthread_atfork(NULL, NULL, forget_workers)
