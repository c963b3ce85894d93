"""Plans, lists of plans, and the scheduler that runs them without the GIL."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free

from acl._kernels.scheduler cimport threading as t
from acl._kernels.scheduler.buffer cimport Buffer, release, reserve
from acl._kernels.scheduler.plan cimport MAX_OPERANDS, WINDOW_RANK
from acl._kernels.scheduler.pool cimport run_in_parallel, thread_limit

cnp.import_array()

cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__ /* Memory left from a larger job would hide an overrun. */
    #define KEPT_BYTES 0
    #else
    #define KEPT_BYTES (32 << 20)
    #endif
    """
    const Py_ssize_t KEPT_BYTES  # A thread keeps this much memory between runs.

cdef enum:
    CONSTANT = -1  # In place of a slot: the offset is an address.
    WORKSPACE = -2
    BRIEF_NANOSECONDS = 2_000  # Shorter programs keep the GIL, since releasing it costs more than it frees.
    SIGNAL_NANOSECONDS = 50_000_000  # How often a long program looks for Ctrl-C.
    MOST_PARTS_EACH = 4
    WORKLOADS_PER_PART = 16  # Parts beyond one a thread only balance the load, so they must be large.


@cython.final
cdef class Plan:
    """A kernel, its parameters and its window. It holds no pointer to the user's data."""

    def __init__(self, str name, tuple bound, tables, tuple extents, split_dimension, minimum_workload, scratch_bytes,
                 nanoseconds):
        if not 0 <= split_dimension < len(extents) <= WINDOW_RANK or minimum_workload < 1:
            raise ValueError(f"{name} can't split a window of {extents} along dimension {split_dimension}")
        self.name, self.tables, self.extents, self.nanoseconds = name, (bound, tables), extents, nanoseconds
        self.record.run = <Kernel><size_t>bound[0]
        self.record.parameters = <const char *><bytes>bound[1]
        for dimension in range(WINDOW_RANK):
            self.record.window.stop[dimension] = extents[dimension] if dimension < len(extents) else 1
        self.record.split_dimension = split_dimension
        self.record.minimum_workload = minimum_workload
        self.record.scratch_bytes = scratch_bytes

    @property
    def split_dimension(self):
        return self.record.split_dimension

    @property
    def minimum_workload(self):
        return self.record.minimum_workload


@cython.final
cdef class Slot:
    """An operand of a step: the program's operand `index`, from a byte offset on."""

    cdef readonly Py_ssize_t index, offset

    def __init__(self, index, offset=0):
        self.index, self.offset = index, offset


def workspace(offset=0):
    """An operand of a step: the program's temporary memory, from a byte offset on."""
    return Slot(WORKSPACE, offset)


cdef moved(operand, Py_ssize_t offset):
    if operand is None or offset == 0:
        return operand
    if isinstance(operand, Slot):
        return Slot(operand.index, operand.offset + offset)
    return operand.reshape(-1).view("uint8")[offset:]


cdef resolved(operand, outer_operands, Py_ssize_t workspace_start):
    """An operand of a nested program's step, in the outer program's terms."""
    if not isinstance(operand, Slot):
        return operand
    if operand.index == WORKSPACE:
        return moved(operand, workspace_start)
    return moved(outer_operands[operand.index], operand.offset)


@cython.final
cdef class Program:
    """Steps that run in order. A step is a plan or a program, with its operands: slots, constant arrays or None."""

    def __cinit__(self, steps, Py_ssize_t workspace_bytes=0):
        cdef Py_ssize_t own_bytes = (workspace_bytes + 63) // 64 * 64
        self.workspace_bytes = own_bytes
        flat = []
        for runnable, operands in steps:
            if isinstance(runnable, Program):
                self.workspace_bytes = max(self.workspace_bytes, own_bytes + runnable.workspace_bytes)
                for plan, inner in runnable.steps:
                    flat.append((plan, tuple([resolved(operand, operands, own_bytes) for operand in inner])))
            elif 0 not in (<Plan?>runnable).extents:
                flat.append((runnable, tuple(operands)))
        self.steps, self.step_count = tuple(flat), len(flat)
        compile_steps(self)

    def __dealloc__(self):
        free(self.records)
        free(self.references)

    def run(self, arrays, Py_ssize_t first=0, stop=None):
        """Run some or all steps on arrays that have the planned shapes and strides. Nothing checks that."""
        stop = self.step_count if stop is None else min(stop, self.step_count)
        run_on(self, tuple(arrays), max(first, 0), stop, NULL)

    def run_part(self, arrays, bounds):
        """Run a (start, stop) per dimension of the only step's window, or all steps if None, on this thread alone."""
        cdef Window part
        if bounds is None:
            part.stop[0] = -1
        else:
            (plan, _), = self.steps
            part = (<Plan>plan).record.window
            for dimension, (start, stop) in enumerate(bounds[:WINDOW_RANK]):
                part.start[dimension], part.stop[dimension] = max(start, 0), min(stop, part.stop[dimension])
                if part.start[dimension] >= part.stop[dimension]:
                    return
        run_on(self, tuple(arrays), 0, self.step_count, &part)

    cdef int execute(self, char **slots) except -1:
        return self.execute_steps(slots, 0, self.step_count, NULL)

    cdef int execute_steps(self, char **slots, Py_ssize_t first, Py_ssize_t stop, const Window *part) except -1:
        cdef Py_ssize_t scratch_bytes = (self.scratch_bytes + 63) // 64 * 64
        cdef Buffer *kept = thread_memory()
        cdef Buffer memory = kept[0]
        kept[0] = Buffer(NULL, 0, NULL)  # Taken out while in use, since a signal handler may run another program.
        try:
            if not reserve(&memory, scratch_bytes + self.workspace_bytes):
                raise MemoryError(f"can't allocate {scratch_bytes + self.workspace_bytes} bytes of temporary memory")
            while first < stop:
                if self.nanoseconds < BRIEF_NANOSECONDS:
                    first = run_steps(self.records, first, stop, slots, memory.data, scratch_bytes, part)
                else:
                    with nogil:
                        first = run_steps(self.records, first, stop, slots, memory.data, scratch_bytes, part)
                if first < stop:
                    PyErr_CheckSignals()
        finally:
            if memory.size > KEPT_BYTES or kept.allocation != NULL:
                release(&memory)
            else:
                kept[0] = memory
        return 0


cdef compile_steps(Program program):
    cdef Plan plan
    cdef Step *step
    cdef Reference *reference
    program.records = <Step *>calloc(program.step_count + 1, sizeof(Step))
    program.references = <Reference *>calloc(sum([len(each[1]) for each in program.steps]) + 1, sizeof(Reference))
    if program.records == NULL or program.references == NULL:
        raise MemoryError
    step, reference = program.records, program.references
    for plan, operands in program.steps:
        if len(operands) > MAX_OPERANDS:
            raise ValueError(f"{plan.name} has {len(operands)} operands; a step takes {MAX_OPERANDS}")
        step[0] = Step(&plan.record, len(operands), reference)
        step += 1
        program.scratch_bytes = max(program.scratch_bytes, plan.record.scratch_bytes)
        program.nanoseconds += plan.nanoseconds
        for operand in operands:
            if isinstance(operand, Slot):
                reference[0] = Reference((<Slot>operand).index, (<Slot>operand).offset)
                program.slot_count = max(program.slot_count, reference.slot + 1)
            else:
                reference[0] = Reference(CONSTANT, <Py_ssize_t>data_of(operand))
            reference += 1


cdef char *data_of(array) except? NULL:
    return NULL if array is None else <char *>cnp.PyArray_DATA(<cnp.ndarray?>array)


def address_of(array):
    return <size_t>data_of(array)


cdef run_on(Program program, tuple arrays, Py_ssize_t first, Py_ssize_t stop, const Window *part):
    cdef Py_ssize_t index
    if len(arrays) < program.slot_count:
        raise ValueError(f"the program takes {program.slot_count} operands, got {len(arrays)}")
    cdef char **slots = <char **>calloc(len(arrays) + 1, sizeof(char *))
    if slots == NULL:
        raise MemoryError
    try:
        for index in range(len(arrays)):
            slots[index] = data_of(arrays[index])
        program.execute_steps(slots, first, stop, part)
    finally:
        free(slots)


cdef Py_ssize_t run_steps(
    const Step *steps, Py_ssize_t first, Py_ssize_t stop, char **slots, char *memory, Py_ssize_t scratch_bytes,
    const Window *part
) noexcept nogil:
    """Run steps until they are done or it is time to look for signals. Returns the next step."""
    cdef char *operands[MAX_OPERANDS]
    cdef const Step *step
    cdef Reference reference
    cdef int index
    cdef int64_t deadline = t.nanoseconds_now() + SIGNAL_NANOSECONDS if stop - first > 1 else 0
    while True:
        step = &steps[first]
        for index in range(step.operand_count):
            reference = step.operands[index]
            if reference.slot == CONSTANT:
                operands[index] = <char *>reference.offset
            else:
                operands[index] = (slots[reference.slot] if reference.slot >= 0 else memory + scratch_bytes)
                operands[index] += reference.offset
        if part == NULL:
            schedule(step.plan, operands, memory)
        else:
            step.plan.run(step.plan.parameters, operands, &step.plan.window if part.stop[0] < 0 else part, memory)
        first += 1
        if first == stop or t.nanoseconds_now() > deadline:
            return first


cdef struct Split:
    const PlanRecord *plan
    char **operands
    int parts


cdef void schedule(const PlanRecord *plan, char **operands, char *scratch) noexcept nogil:
    """Split the window along the plan's dimension, never below its minimum workload."""
    cdef Py_ssize_t iterations = plan.window.stop[plan.split_dimension], workloads
    cdef int threads = thread_limit(), parts_each
    cdef Split split
    if threads > 1 and iterations >= 2 * plan.minimum_workload:
        workloads = iterations // plan.minimum_workload
        threads = min(threads, workloads)
        parts_each = max(1, min(workloads // (threads * WORKLOADS_PER_PART), MOST_PARTS_EACH))
        split = Split(plan, operands, threads * parts_each)
        if run_in_parallel(run_split_part, &split, threads, parts_each, scratch, plan.scratch_bytes):
            return
    plan.run(plan.parameters, operands, &plan.window, scratch)


cdef void run_split_part(void *context, int part, char *scratch) noexcept nogil:
    cdef Split *split = <Split *>context
    cdef Window window = split.plan.window
    cdef int dimension = split.plan.split_dimension
    cdef Py_ssize_t share = window.stop[dimension] // split.parts, extra = window.stop[dimension] % split.parts
    window.start[dimension] = part * share + min(part, extra)
    window.stop[dimension] = window.start[dimension] + share + (part < extra)
    split.plan.run(split.plan.parameters, split.operands, &window, scratch)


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
