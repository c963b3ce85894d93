"""Plans, and the programs that are made of them."""

cimport cython
cimport numpy as cnp
from cpython.number cimport PyNumber_Index as index_of
from cpython.object cimport PyObject, PyTypeObject
from libc.limits cimport INT_MAX
from libc.math cimport ceil
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

from acl._kernels.scheduler.cache_line cimport up_to_line
from acl._kernels.scheduler.execution cimport CONSTANT, WORKSPACE, Listing, Reference, Run, Step, Weights, execute
from acl._kernels.scheduler.parameters cimport Patcher, tables_in
from acl._kernels.scheduler.plan cimport MAX_OPERANDS, WINDOW_RANK, Kernel, Window
from acl._kernels.scheduler.pool cimport COMING_WEIGHTS
from acl._kernels.scheduler.tape cimport Places, Recipe, Register, Traced, is_traced

cnp.import_array()

cdef enum:
    PART_NANOSECONDS = 2500  # The least work that is worth handing to another core.
    # A dimension this long balances the threads well enough, and the outermost such keeps each part's memory together.
    AMPLE_ITERATIONS = 32
    FEWEST_WEIGHT_BYTES = 1 << 16  # Fewer aren't worth fetching ahead.
    MOST_BYTES_PER_NANOSECOND = 50  # A step that is too brief for this only looks things up in a constant.

cdef tuple NO_ARGUMENTS = ()
cdef Py_ssize_t MOST_BYTES = 2 ** 61  # More can't be allocated either, and sums of this don't overflow.

# What a traced value stands for in a program.
cdef enum Field:
    RUNNABLE, TURNS, OFFSET, STRIDE, ARRAY, WORKSPACE_BYTES


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Plan:
    """A kernel, its parameters and its window. It holds no pointer to the user's data.

    `entry` is the kernel module's function, which turns `parameters` into the kernel's address and its struct. A
    `split_dimension` of -1 leaves the choice to the plan.
    """

    def __init__(self, str name, entry, parameters, tuple extents, double nanoseconds, int split_dimension,
                 Py_ssize_t scratch_bytes):
        cdef int dimension
        self.name, self.rank = name, len(extents)
        if not 0 < self.rank <= WINDOW_RANK:
            raise ValueError(f"{name} can't have a window of {extents}")
        kernel, packed = <tuple?>entry(parameters)
        for dimension in range(WINDOW_RANK):
            self.record.window.stop[dimension] = extents[dimension] if dimension < self.rank else 1
        self.record.run, self.record.scratch_bytes = <Kernel><size_t>kernel, scratch_bytes
        self.packed, self.kept = <bytes?>packed, tables_in(parameters)
        finish(self, nanoseconds, split_dimension)

    @property
    def extents(self):
        return tuple([self.record.window.stop[dimension] for dimension in range(self.rank)])

    @property
    def split_dimension(self):
        return self.record.split_dimension

    @property
    def minimum_workload(self):
        return self.record.minimum_workload


cdef int finish(Plan plan, double nanoseconds, int split) except -1:
    """Once the kernel, its struct and the window are set."""
    cdef const Py_ssize_t *stops = plan.record.window.stop
    cdef int dimension, longest = 0
    plan.record.is_empty = False
    for dimension in range(plan.rank):
        plan.record.is_empty |= stops[dimension] <= 0
        if min(stops[dimension], AMPLE_ITERATIONS) > min(stops[longest], AMPLE_ITERATIONS):
            longest = dimension
    if not -1 <= split < plan.rank:
        raise ValueError(f"{plan.name} can't split a window of {plan.extents} along dimension {split}")
    plan.record.split_dimension = longest if split == -1 else split
    cdef double share = min(1.0, PART_NANOSECONDS / max(nanoseconds, 1.0))
    plan.record.minimum_workload = max(1, <Py_ssize_t>ceil(stops[plan.record.split_dimension] * share))
    plan.record.is_brief = share == 1
    plan.record.parameters, plan.nanoseconds = <const char *>plan.packed, nanoseconds
    return 0


@cython.final
cdef class PlanRecipe(Recipe):
    """A plan again. `places` has the registers of its nanoseconds, split dimension, scratch bytes and extents."""

    cdef Plan first
    cdef Patcher parameters
    cdef Places places

    def __init__(self, Plan first not None, Patcher parameters not None, places):
        self.first, self.parameters, self.places = first, parameters, Places(places)

    cdef make(self, const Register *registers):
        cdef Plan plan = Plan.__new__(Plan)
        cdef const Py_ssize_t *places = self.places.items
        cdef int dimension
        plan.name, plan.rank, plan.record = self.first.name, self.first.rank, self.first.record
        plan.record.scratch_bytes = registers[places[2]].integer
        for dimension in range(plan.rank):
            plan.record.window.stop[dimension] = registers[places[3 + dimension]].integer
        plan.packed, plan.kept = self.parameters.patched(registers), self.parameters.pointed_to(registers)
        finish(plan, registers[places[0]].real, registers[places[1]].integer)
        return plan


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


@cython.no_gc
cdef class Program:
    """Steps that run in order. A step is a plan or a program, with its operands: slots, constant arrays or None.

    A workspace that `is_sparse` is touched only here and there, so it doesn't ask for huge pages.
    """

    def __cinit__(self, steps=None, workspace_bytes=0, bint is_sparse=False):
        if steps is not None:
            self.traced, self.listing.is_sparse = [], is_sparse
            write_steps(self, [(runnable, tuple(operands)) for runnable, operands in steps])
            note_coming_weights(self)
            note(self, WORKSPACE_BYTES, 0, workspace_bytes)
            measure(self)

    def __dealloc__(self):
        free(self.listing.steps)

    def take_traced(self):
        """The (field, place, value) of each traced value that it was built of. It holds their hints."""
        traced, self.traced = self.traced, None
        return traced

    @property
    def plans(self):
        """Every plan that has work, those of nested programs included, in order."""
        return [plan for runnable in self.runnables for plan in plans_of(runnable)]

    def run(self, arrays):
        """Run on arrays that have the planned shapes and strides. Nothing checks that."""
        cdef Run run = Run(NULL, False, NULL)
        run_on(self, tuple(arrays), &run)

    def run_part(self, arrays, bounds):
        """Run a (start, stop) per dimension of the only plan's window, or all steps if None, on this thread alone."""
        cdef Run run = Run(NULL, True, NULL)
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
        cdef Run run = Run(NULL, False, <double *>data_of(seconds))
        run_on(self, tuple(arrays), &run)
        return [(*name, time) for name, time in zip(names, seconds.tolist())]

    cdef int run_at(self, char **slots) except -1:
        cdef Run run = Run(NULL, False, NULL)
        return execute(&self.listing, slots, self.scratch_bytes, self.workspace_bytes, self.nanoseconds, &run)


@cython.final
cdef class ProgramRecipe(Recipe):
    """A program again, with each of `take_traced`'s fields from a register."""

    cdef Program first
    cdef Places fields, places, registers
    cdef bint has_runnables, has_arrays

    def __init__(self, Program first not None, fields, places, registers):
        self.first, self.fields, self.places, self.registers = first, Places(fields), Places(places), Places(registers)
        self.has_runnables, self.has_arrays = RUNNABLE in fields, ARRAY in fields

    cdef make(self, const Register *registers):
        cdef const Listing *first = &self.first.listing
        cdef Program copy = (<PyTypeObject *>Program).tp_new(type(self.first), <PyObject *>NO_ARGUMENTS, NULL)
        cdef Py_ssize_t index
        allocate(copy, first.step_count, first.reference_count)
        memcpy(copy.listing.steps, first.steps, first.step_count * sizeof(Step))
        memcpy(copy.listing.references, first.references, first.reference_count * sizeof(Reference))
        copy.listing.own_workspace_bytes, copy.slot_count = first.own_workspace_bytes, self.first.slot_count
        copy.runnables = self.first.runnables[:] if self.has_runnables else self.first.runnables
        copy.constants, copy.listing.is_sparse = self.first.constants, first.is_sparse
        copy.replaced = [] if self.has_arrays else None
        for index in range(self.fields.count):
            set_field(
                copy, <Field>self.fields.items[index], self.places.items[index], registers[self.registers.items[index]]
            )
        measure(copy)
        return copy


cdef list plans_of(runnable):
    if type(runnable) is not Plan:
        return runnable.plans
    return [runnable] if not (<Plan>runnable).record.is_empty else []


cdef int allocate(Program program, Py_ssize_t steps, Py_ssize_t references) except -1:
    program.listing.steps = <Step *>malloc((steps + 1) * sizeof(Step) + references * sizeof(Reference))
    if program.listing.steps == NULL:
        raise MemoryError
    program.listing.references = <Reference *>(program.listing.steps + steps)
    program.listing.step_count, program.listing.reference_count = steps, references
    return 0


cdef int write_steps(Program program, list steps) except -1:
    cdef Py_ssize_t index, place = 0
    cdef Step *step
    allocate(program, len(steps), sum([len(operands) for _, operands in steps]))
    program.runnables, program.constants = [None] * len(steps), [None] * program.listing.reference_count
    for index, (runnable, operands) in enumerate(steps):
        step = &program.listing.steps[index]
        step.plan, step.body, step.turns = NULL, NULL, 1
        step.first_reference, step.reference_count = place, len(operands)
        for offset in range(len(operands)):
            program.listing.references[place + offset] = Reference(CONSTANT, 0, 0)
        if type(runnable) is Repeat:
            note(program, TURNS, index, runnable.turns)
            if len(runnable.strides) != len(operands):
                raise ValueError(f"a repeated step has {len(operands)} operands and {len(runnable.strides)} strides")
            for offset, stride in enumerate(runnable.strides):
                note(program, STRIDE, place + offset, stride)
            runnable = runnable.runnable
        note(program, RUNNABLE, index, runnable)
        for operand in operands:
            if type(operand) is Slot:
                program.listing.references[place].slot = (<Slot>operand).index
                program.slot_count = max(program.slot_count, (<Slot>operand).index + 1)
                note(program, OFFSET, place, (<Slot>operand).offset)
            else:
                note(program, ARRAY, place, operand)
            place += 1
    return 0


cdef int note(Program program, Field field, Py_ssize_t place, value) except -1:
    """Sets a field, and remembers it if its value is traced."""
    cdef Register register
    if is_traced(value):
        program.traced.append((field, place, value))
        value = (<Traced>value).hint
    if field == RUNNABLE or field == ARRAY:
        register.pointer = <PyObject *>value
    else:
        register.integer = index_of(value)
    return set_field(program, field, place, register)


cdef inline int set_field(Program program, Field field, Py_ssize_t place, Register value) except -1:
    if field == OFFSET:
        program.listing.references[place].offset = value.integer
    elif field == STRIDE:
        program.listing.references[place].stride = value.integer
    elif field == TURNS:
        program.listing.steps[place].turns = value.integer
    elif field == WORKSPACE_BYTES:
        program.listing.own_workspace_bytes = up_to_line(min(value.integer, MOST_BYTES))
    elif field == ARRAY:
        program.listing.references[place].offset = <Py_ssize_t>data_of(<object>value.pointer)
        if program.replaced is None:
            program.constants[place] = <object>value.pointer
        else:
            program.replaced.append(<object>value.pointer)
    else:
        set_runnable(&program.listing.steps[place], <object>value.pointer)
        program.runnables[place] = <object>value.pointer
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


cdef Weights weights_of(Program program, Py_ssize_t index) except *:
    cdef const Step *step = &program.listing.steps[index]
    cdef double most = min(program.runnables[index].nanoseconds * MOST_BYTES_PER_NANOSECOND, <double>INT_MAX)
    cdef Weights largest = Weights(0, 0)
    cdef int place
    for place in range(step.first_reference, step.first_reference + step.reference_count):
        array = program.constants[place]
        if array is not None and max(largest.size, <int>FEWEST_WEIGHT_BYTES) < cnp.PyArray_NBYTES(array) <= most:
            largest = Weights(place, cnp.PyArray_NBYTES(array))
    return largest


cdef int note_coming_weights(Program program) except -1:
    """Tells each step of the next weights, which idle threads fetch. After the last come those of the next run."""
    cdef Weights[COMING_WEIGHTS] coming
    cdef Weights own
    cdef Py_ssize_t turn, count = program.listing.step_count
    cdef int later
    memset(coming, 0, sizeof(coming))
    for turn in reversed(range(2 * count)):
        memcpy(program.listing.steps[turn % count].coming, coming, sizeof(coming))
        own = weights_of(program, turn % count)
        if own.size:
            for later in reversed(range(1, <int>COMING_WEIGHTS)):
                coming[later] = coming[later - 1]
            coming[0] = own
    return 0


cdef int measure(Program program) except -1:
    """Totals the memory and the time that the steps take."""
    cdef const Step *step = program.listing.steps
    cdef Py_ssize_t nested_bytes = 0
    for runnable in program.runnables:
        if step.body != NULL:
            program.listing.is_sparse |= step.body.is_sparse
            nested_bytes = max(nested_bytes, (<Program>runnable).workspace_bytes)
            program.scratch_bytes = max(program.scratch_bytes, (<Program>runnable).scratch_bytes)
            program.nanoseconds += step.turns * (<Program>runnable).nanoseconds
            program.launches += step.turns * (<Program>runnable).launches
        elif not step.plan.is_empty:
            program.scratch_bytes = max(program.scratch_bytes, step.plan.scratch_bytes)
            program.nanoseconds += step.turns * (<Plan>runnable).nanoseconds
            program.launches += step.turns
        step += 1
    program.workspace_bytes = min(program.listing.own_workspace_bytes + nested_bytes, MOST_BYTES)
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
