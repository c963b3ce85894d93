"""Plans, and the programs that are made of them."""

cimport cython
cimport numpy as cnp
from libc.math cimport ceil
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from acl._kernels.scheduler.execution cimport CONSTANT, WORKSPACE, Reference, Run, Step, execute
from acl._kernels.scheduler.plan cimport MAX_OPERANDS, WINDOW_RANK, Kernel, Window
from acl._kernels.scheduler.tape cimport Traced, is_traced

cnp.import_array()

cdef enum:
    PART_NANOSECONDS = 2500  # The least work that is worth handing to another core.
    # A dimension this long balances the threads well enough, and the outermost such keeps each part's memory together.
    AMPLE_ITERATIONS = 32

# What a traced value stands for in a program.
cdef enum Field:
    RUNNABLE, TURNS, OFFSET, STRIDE, ARRAY, WORKSPACE_BYTES


@cython.final
cdef class Plan:
    """A kernel, its parameters and its window. It holds no pointer to the user's data.

    `entry` is the kernel module's function, which turns `parameters` into the kernel's address and its struct.
    """

    def __init__(self, str name, entry, parameters, tuple extents, double nanoseconds, split_dimension,
                 Py_ssize_t scratch_bytes, kept):
        cdef Py_ssize_t *stops = self.record.window.stop
        cdef int dimension, split = 0, rank = len(extents)
        cdef bint is_empty = False
        for dimension in range(WINDOW_RANK):
            stops[dimension] = extents[dimension] if dimension < rank else 1
            is_empty |= stops[dimension] <= 0
            if dimension < rank and min(stops[dimension], AMPLE_ITERATIONS) > min(stops[split], AMPLE_ITERATIONS):
                split = dimension
        if split_dimension is not None:
            split = split_dimension
        if not 0 <= split < rank <= WINDOW_RANK:
            raise ValueError(f"{name} can't split a window of {extents} along dimension {split}")
        cdef bytes packed
        kernel, packed = <tuple?>entry(parameters)
        self.name, self.extents, self.nanoseconds, self.kept = name, extents, nanoseconds, (packed, parameters, kept)
        self.record.run = NULL if is_empty else <Kernel><size_t>kernel
        self.record.parameters = <const char *>packed
        self.record.split_dimension = split
        cdef double share = min(1.0, PART_NANOSECONDS / max(nanoseconds, 1.0))
        self.record.minimum_workload = max(1, <Py_ssize_t>ceil(stops[split] * share))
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

    cdef readonly Py_ssize_t index
    cdef readonly object offset

    def __init__(self, index, offset=0):
        self.index, self.offset = index, offset


def workspace(offset=0):
    """An operand of a step: the program's temporary memory, from a byte offset on."""
    return Slot(WORKSPACE, offset)


@cython.final
cdef class Repeat:
    """In place of a step's plan or program: it runs `turns` times, and each operand moves by its stride in between."""

    cdef readonly object runnable, turns
    cdef readonly tuple strides

    def __init__(self, runnable, turns, strides):
        self.runnable, self.turns, self.strides = runnable, turns, tuple(strides)


cdef class Program:
    """Steps that run in order. A step is a plan or a program, with its operands: slots, constant arrays or None."""

    def __cinit__(self, steps=None, workspace_bytes=0):
        if steps is not None:
            self.runnables, self.constants, self.late_constants, self.patches, self.traced = [], [], {}, [], []
            write_steps(self, [(runnable, tuple(operands)) for runnable, operands in steps])
            note(self, WORKSPACE_BYTES, 0, workspace_bytes)
            measure(self)

    def __dealloc__(self):
        free(self.listing.steps)
        free(self.listing.references)

    def take_traced(self):
        """The traced values that it was built of, for `with_values`. It holds their hints."""
        traced, self.traced = self.traced, []
        return traced

    def with_values(self, *values):
        """A copy in which these stand for the traced values."""
        cdef Program copy = Program.__new__(type(self))
        allocate(copy, self.listing.step_count, self.listing.reference_count)
        memcpy(copy.listing.steps, self.listing.steps, self.listing.step_count * sizeof(Step))
        memcpy(copy.listing.references, self.listing.references, self.listing.reference_count * sizeof(Reference))
        copy.listing.own_workspace_bytes, copy.slot_count = self.listing.own_workspace_bytes, self.slot_count
        copy.runnables, copy.constants, copy.late_constants = self.runnables[:], self.constants, {}
        for field, place, source in self.patches:
            set_field(copy, field, place, values[<Py_ssize_t>source])
        measure(copy)
        return copy

    @property
    def plans(self):
        """Every plan that has work, those of nested programs included, in order."""
        return [plan for runnable in self.runnables for plan in plans_of(runnable)]

    @property
    def steps(self):
        return [(plan, None) for plan in self.plans]

    def run(self, arrays, first=0, stop=-1):
        """Run on arrays that have the planned shapes and strides. Nothing checks that."""
        cdef Run run = Run(NULL, False, NULL, first, stop)
        run_on(self, tuple(arrays), &run)

    def run_part(self, arrays, bounds):
        """Run a (start, stop) per dimension of the only plan's window, or all steps if None, on this thread alone."""
        cdef Run run = Run(NULL, True, NULL, 0, -1)
        cdef Window part
        if bounds is not None:
            plan, = self.plans
            part, run.part = (<Plan>plan).record.window, &part
            for dimension, (start, stop) in enumerate(bounds[:WINDOW_RANK]):
                part.start[dimension], part.stop[dimension] = max(start, 0), min(stop, part.stop[dimension])
                if part.start[dimension] >= part.stop[dimension]:
                    return
        run_on(self, tuple(arrays), &run)

    def timed(self, arrays):
        """Run, and give (index of the step, kernel name, seconds) for each of `plans`, summed over its turns."""
        names = [(index, plan.name) for index, runnable in enumerate(self.runnables) for plan in plans_of(runnable)]
        cdef cnp.npy_intp count = len(names)
        seconds = cnp.PyArray_ZEROS(1, &count, cnp.NPY_DOUBLE, False)
        cdef Run run = Run(NULL, False, <double *>data_of(seconds), 0, -1)
        run_on(self, tuple(arrays), &run)
        return [(*name, time) for name, time in zip(names, seconds.tolist())]

    cdef int execute(self, char **slots) except -1:
        cdef Run run = Run(NULL, False, NULL, 0, -1)
        return execute(&self.listing, slots, self.scratch_bytes, self.workspace_bytes, self.nanoseconds, &run)


cdef list plans_of(runnable):
    if type(runnable) is not Plan:
        return runnable.plans
    return [runnable] if (<Plan>runnable).record.run != NULL else []


cdef int allocate(Program program, Py_ssize_t steps, Py_ssize_t references) except -1:
    program.listing.steps = <Step *>calloc(steps + 1, sizeof(Step))
    program.listing.references = <Reference *>calloc(references + 1, sizeof(Reference))
    if program.listing.steps == NULL or program.listing.references == NULL:
        raise MemoryError
    program.listing.step_count, program.listing.reference_count = steps, references
    return 0


cdef int write_steps(Program program, list steps) except -1:
    cdef Py_ssize_t index, place = 0
    allocate(program, len(steps), sum([len(step[1]) for step in steps]))
    program.runnables = [None] * len(steps)
    sources = {}
    for index, (runnable, operands) in enumerate(steps):
        program.listing.steps[index] = Step(NULL, NULL, 1, place, len(operands))
        if type(runnable) is Repeat:
            note(program, TURNS, index, runnable.turns, sources)
            if len(runnable.strides) != len(operands):
                raise ValueError(f"a repeated step has {len(operands)} operands and {len(runnable.strides)} strides")
            for offset, stride in enumerate(runnable.strides):
                note(program, STRIDE, place + offset, stride, sources)
            runnable = runnable.runnable
        note(program, RUNNABLE, index, runnable, sources)
        for operand in operands:
            if type(operand) is Slot:
                program.listing.references[place].slot = (<Slot>operand).index
                program.slot_count = max(program.slot_count, (<Slot>operand).index + 1)
                note(program, OFFSET, place, (<Slot>operand).offset, sources)
            else:
                program.listing.references[place].slot = CONSTANT
                note(program, ARRAY, place, operand, sources)
            place += 1
    program.constants, program.late_constants = list(program.late_constants.values()), {}
    return 0


cdef int note(Program program, Field field, Py_ssize_t place, value, dict sources=None) except -1:
    """Sets a field, and remembers it if its value is traced. `sources` has each register's place in `traced`."""
    if is_traced(value):
        source = len(program.traced)
        if sources is not None:
            source = sources.setdefault((<Traced>value).register, source)
        if source == len(program.traced):
            program.traced.append(value)
        program.patches.append((field, place, source))
        value = (<Traced>value).hint
    return set_field(program, field, place, value)


cdef int set_field(Program program, Field field, Py_ssize_t place, value) except -1:
    if field == OFFSET:
        program.listing.references[place].offset = value
    elif field == STRIDE:
        program.listing.references[place].stride = value
    elif field == TURNS:
        program.listing.steps[place].turns = value
    elif field == WORKSPACE_BYTES:
        program.listing.own_workspace_bytes = (value + 63) // 64 * 64
    elif field == ARRAY:
        program.listing.references[place].offset = <Py_ssize_t>data_of(value)
        program.late_constants[place] = value
    else:
        set_runnable(&program.listing.steps[place], value)
        program.runnables[place] = value
    return 0


cdef int set_runnable(Step *step, runnable) except -1:
    if type(runnable) is Plan:
        if step.reference_count > MAX_OPERANDS:
            raise ValueError(f"{runnable.name} has {step.reference_count} operands; a plan takes {MAX_OPERANDS}")
        step.plan = &(<Plan>runnable).record
    else:
        if step.reference_count < (<Program?>runnable).slot_count:
            raise ValueError(f"a nested program takes {runnable.slot_count} operands, got {step.reference_count}")
        step.body = &(<Program>runnable).listing
    return 0


cdef int measure(Program program) except -1:
    """Totals the memory and the time that the steps take."""
    cdef const Step *step = program.listing.steps
    cdef Py_ssize_t nested_bytes = 0
    for runnable in program.runnables:
        if step.body != NULL:
            nested_bytes = max(nested_bytes, (<Program>runnable).workspace_bytes)
            program.scratch_bytes = max(program.scratch_bytes, (<Program>runnable).scratch_bytes)
            program.nanoseconds += step.turns * (<Program>runnable).nanoseconds
            program.launches += step.turns * (<Program>runnable).launches
        elif step.plan.run != NULL:
            program.scratch_bytes = max(program.scratch_bytes, step.plan.scratch_bytes)
            program.nanoseconds += step.turns * (<Plan>runnable).nanoseconds
            program.launches += step.turns
        step += 1
    program.workspace_bytes = <object>program.listing.own_workspace_bytes + nested_bytes  # Raises on overflow.
    return 0


cdef char *data_of(array) except? NULL:
    if array is None:
        return NULL
    if not cnp.PyArray_Check(array):
        raise TypeError(f"an operand must be an array, got {type(array).__name__}")
    return <char *>cnp.PyArray_DATA(<cnp.ndarray>array)


def address_of(array):
    return <size_t>data_of(array)


cdef run_on(Program program, tuple arrays, Run *run):
    cdef Py_ssize_t index
    if len(arrays) < program.slot_count:
        raise ValueError(f"the program takes {program.slot_count} operands, got {len(arrays)}")
    cdef char **slots = <char **>calloc(len(arrays) + 1, sizeof(char *))
    if slots == NULL:
        raise MemoryError
    try:
        for index in range(len(arrays)):
            slots[index] = data_of(arrays[index])
        execute(&program.listing, slots, program.scratch_bytes, program.workspace_bytes, program.nanoseconds, run)
    finally:
        free(slots)
