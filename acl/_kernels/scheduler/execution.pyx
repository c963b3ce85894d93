"""The scheduler: runs a program's steps without the GIL, and splits each plan's window over the pool."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free

from acl._kernels.scheduler cimport threading as t
from acl._kernels.scheduler.buffer cimport Buffer, release, reserve
from acl._kernels.scheduler.cache_line cimport up_to_line
from acl._kernels.scheduler.pool cimport COMING_WEIGHTS, Bytes, Job, run_in_parallel, thread_limit

cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__ /* Memory left from a larger job would hide an overrun. */
    #define KEPT_BYTES 0
    #else
    #define KEPT_BYTES (32 << 20)
    #endif

    static _Thread_local int thread_cap = 0;
    """
    void __builtin_prefetch(const void *address) nogil
    const Py_ssize_t KEPT_BYTES  # A thread keeps this much memory between runs.
    int thread_cap  # The most threads for this thread's runs, or 0 for the process's setting.

cdef enum:
    BRIEF_NANOSECONDS = 2_000  # Shorter programs keep the GIL, since releasing it costs more than it frees.
    SIGNAL_NANOSECONDS = 50_000_000  # How often a long program looks for Ctrl-C.
    PLANS_PER_CLOCK = 16  # Reading it takes as long as the briefest plans do.
    MOST_PARTS_EACH = 4
    WORKLOADS_PER_PART = 16  # Parts beyond one a thread only balance the load, so they must be large.


# A running program's operands: the caller's slots, or the references of the outer program's step.
cdef struct Scope:
    char **slots
    const Scope *outer
    const Reference *references
    Py_ssize_t turn
    char *workspace


cdef struct Progress:
    const Run *run
    char *scratch
    Py_ssize_t plan_index  # Among the program's `plans`.
    int unclocked  # Brief plans since the clock was read. Any other counts as enough of them.
    int64_t next_look  # For signals.
    const Step *foreseeing  # The step that knows the coming weights,
    const Reference *references  # and its program's.


def swap_thread_cap(int count):
    """Caps the threads of the runs that the calling thread starts, and returns the cap before. 0 is none."""
    global thread_cap
    count, thread_cap = thread_cap, count
    return count


cdef int execute(
    const Listing *listing, char **slots, Py_ssize_t scratch_bytes, Py_ssize_t workspace_bytes, double nanoseconds,
    const Run *run
) except -1:
    cdef Buffer *kept = thread_memory()
    cdef Buffer memory = kept[0]
    cdef Scope scope
    cdef Progress progress
    scratch_bytes = up_to_line(scratch_bytes)
    kept[0] = Buffer(NULL, 0, NULL)  # Taken out while in use, since a signal handler may run another program.
    try:
        if not reserve(&memory, scratch_bytes + workspace_bytes, listing.is_sparse):
            raise MemoryError(f"can't allocate {scratch_bytes + workspace_bytes} bytes of temporary memory")
        scope = Scope(slots, NULL, NULL, 0, memory.data + scratch_bytes)
        progress = Progress(run, memory.data, 0, 0, 0, NULL, NULL)
        if nanoseconds < BRIEF_NANOSECONDS:
            execute_steps(listing, &scope, &progress)
        else:
            with nogil:
                execute_steps(listing, &scope, &progress)
    finally:
        if memory.size > KEPT_BYTES or kept.allocation != NULL:
            release(&memory)
        else:
            kept[0] = memory
    return 0


cdef int execute_steps(const Listing *listing, const Scope *scope, Progress *progress) except -1 nogil:
    cdef Scope inner = Scope(NULL, scope, NULL, 0, scope.workspace + listing.own_workspace_bytes)
    cdef const Step *step
    cdef Py_ssize_t index, turn, first_plan
    for index in range(listing.step_count):
        step, first_plan = &listing.steps[index], progress.plan_index
        inner.references = listing.references + step.first_reference
        # A model's weights push its program out of the cache, so each step asks for what the next ones will read.
        __builtin_prefetch(step + 4)
        for turn in range(step.reference_count):
            __builtin_prefetch(inner.references + 16 + turn)
        if step.coming[0].size or scope.outer == NULL:
            progress.foreseeing, progress.references = step, listing.references
        if step.turns <= 0:
            progress.plan_index += plan_count(step)
        for turn in range(step.turns):
            inner.turn, progress.plan_index = turn, first_plan
            if step.body != NULL:
                execute_steps(step.body, &inner, progress)
            elif not step.plan.is_empty:
                look_for_signals(step.plan, progress)
                run_plan(step, &inner, progress)
    return 0


cdef Py_ssize_t plan_count(const Step *step) noexcept nogil:
    cdef Py_ssize_t index, count = 0
    if step.body == NULL:
        return not step.plan.is_empty
    for index in range(step.body.step_count):
        count += plan_count(&step.body.steps[index])
    return count


cdef inline int look_for_signals(const PlanRecord *plan, Progress *progress) except -1 nogil:
    """Between two plans, now and then. A program of one plan never reads the clock."""
    cdef bint is_due = progress.unclocked >= PLANS_PER_CLOCK
    progress.unclocked = (0 if is_due else progress.unclocked) + (1 if plan.is_brief else PLANS_PER_CLOCK)
    if not is_due:
        return 0
    cdef int64_t now = t.nanoseconds_now()
    if progress.next_look == 0:
        progress.next_look = now + SIGNAL_NANOSECONDS
    elif now > progress.next_look:
        with gil:
            PyErr_CheckSignals()
        progress.next_look = t.nanoseconds_now() + SIGNAL_NANOSECONDS
    return 0


cdef inline char *operand_at(const Scope *scope, Py_ssize_t slot) noexcept nogil:
    """Follows a slot outwards to the memory that it stands for. An absent operand is NULL at any offset."""
    cdef const Reference *reference
    cdef Py_ssize_t offset = 0
    while scope.outer != NULL:
        reference = &scope.references[slot]
        if reference.slot == CONSTANT and reference.offset == 0:
            return NULL
        offset += reference.offset + scope.turn * reference.stride
        scope, slot = scope.outer, reference.slot
        if slot == CONSTANT:
            return <char *>offset
        if slot == WORKSPACE:
            return scope.workspace + offset
    return NULL if scope.slots[slot] == NULL else scope.slots[slot] + offset


cdef inline void run_plan(const Step *step, const Scope *scope, Progress *progress) noexcept nogil:
    cdef Job job
    cdef const Run *run = progress.run
    cdef const PlanRecord *plan = step.plan
    cdef Py_ssize_t slot
    cdef int64_t start = t.nanoseconds_now() if run.seconds != NULL else 0
    for slot in range(step.reference_count):
        job.operands[slot] = operand_at(scope, slot)
    if run.is_alone or not run_split(plan, &job, progress):
        plan.run(plan.parameters, job.operands, &plan.window if run.part == NULL else run.part, progress.scratch)
    if run.seconds != NULL:
        run.seconds[progress.plan_index] += (t.nanoseconds_now() - start) * 1e-9
    progress.plan_index += 1


cdef bint run_split(const PlanRecord *plan, Job *job, const Progress *progress) noexcept nogil:
    """Split the window along the plan's dimension, never below its minimum workload. False if it stays whole."""
    cdef Py_ssize_t iterations = plan.window.stop[plan.split_dimension], workloads
    cdef int threads = 1 if iterations < 2 * plan.minimum_workload else thread_limit(thread_cap), index
    cdef Weights weights
    if threads == 1:
        return False
    workloads = iterations // plan.minimum_workload
    job.run, job.parameters = plan.run, plan.parameters
    job.window, job.split_dimension = plan.window, plan.split_dimension
    job.threads = min(threads, workloads)
    job.parts_each = max(1, min(workloads // (job.threads * WORKLOADS_PER_PART), MOST_PARTS_EACH))
    for index in range(COMING_WEIGHTS):
        weights = progress.foreseeing.coming[index]
        job.coming[index] = Bytes(NULL, weights.size)
        if weights.size:
            job.coming[index].start = <const char *>progress.references[weights.reference].offset
    return run_in_parallel(job, progress.scratch, plan.scratch_bytes)


cdef t.pthread_key_t memory_key


cdef Buffer *thread_memory() except NULL:
    cdef void *memory = t.pthread_getspecific(memory_key)
    if memory == NULL:
        memory = calloc(1, sizeof(Buffer))
        if memory == NULL or t.pthread_setspecific(memory_key, memory):
            free(memory)
            raise MemoryError
    return <Buffer *>memory


cdef void free_thread_memory(void *memory) noexcept nogil:
    release(<Buffer *>memory)
    free(memory)


if t.pthread_key_create(&memory_key, free_thread_memory):
    raise MemoryError
