"""One step of an LSTM, from the products of its input and of its state. The window is the batch.

A row of products has the gates side by side, less the input gate if it is coupled. The usual cell takes one pass. In
any other each gate in turn is worked out whole in scratch, since its layer norm needs that.
"""

from libc.math cimport M_LN2, M_LOG2E, sqrt

from acl._kernels cimport simd as v
from acl._kernels.elementwise.activations cimport TANH, activate
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F16, F32, F64, S8, S16, S32, U8, VEC_BYTES, Lane, Vec
from acl._kernels.simd cimport maths as m

# The two cells may be one, and the gates' values are optional.
cdef enum:
    INPUT_SUMS, STATE_SUMS, VECTORS, OLD_CELL, HIDDEN, CELL, GATE_VALUES

cdef enum:
    INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE, GATES

cdef enum:
    BIASES, PEEPHOLES, NORM_WEIGHTS  # VECTORS has a row of `4 * units` bytes for each of these, for each gate.


cdef struct Scales:
    # From each of a quantized gate's terms to its int16 sum, from its norm's result to 2^-12, and of what is activated.
    float input, state, peephole, norm, activated


cdef struct Cell:
    Py_ssize_t units
    int[GATES] places  # Of each gate, among the products and the vectors.
    Lane hidden_lane  # For floats, that of every operand.
    bint is_coupled, has_peepholes, has_norms
    float limit  # Of the cell's magnitude.
    int activation  # For floats.
    float a, b
    bint joins_sums  # For codes: the two products are added before they are scaled.
    Scales[GATES] scales
    float cell_scale, hidden_scale, hidden_offset


cdef struct Row:
    const char *input_sums
    const char *state_sums
    const char *vectors
    char *old_cell
    char *cell
    char *hidden
    float *gates  # In scratch, each padded to whole vectors.


cdef inline Py_ssize_t lanes_from(const Cell *p, Py_ssize_t at) noexcept nogil:
    return min(v.lanes(F32), p.units - at)


cdef inline float *gate_of(const Cell *p, const Row *row, int gate) noexcept nogil:
    return row.gates + gate * (p.units + v.lanes(F32))


cdef inline const char *vector_of(const Cell *p, const Row *row, int kind, int gate) noexcept nogil:
    return row.vectors + (kind * GATES + p.places[gate]) * 4 * p.units


cdef inline Py_ssize_t start_of(const Cell *p, int place) noexcept nogil:
    """In a row of products."""
    return (place - p.is_coupled) * p.units


cdef inline Row row_at(
    const Cell *p, char **operands, Py_ssize_t index, int sum_bytes, int cell_bytes, char *scratch
) noexcept nogil:
    cdef Py_ssize_t sums = index * start_of(p, GATES) * sum_bytes, cell = index * p.units * cell_bytes
    return Row(operands[INPUT_SUMS] + sums, operands[STATE_SUMS] + sums, operands[VECTORS],
               operands[OLD_CELL] + cell, operands[CELL] + cell,
               operands[HIDDEN] + index * p.units * v.size_of(p.hidden_lane), <float *>scratch)


cdef void standardize(const Cell *p, float *gate) noexcept nogil:
    """The sums are in float64, where those of int16 codes are exact, so their order doesn't matter."""
    cdef Vec total = v.zero(), squares = v.zero(), x, mean, factor
    cdef Py_ssize_t at = 0
    cdef double average, variance
    while at < p.units:
        x = v.load_as(F64, F32, gate + at, min(v.lanes(F64), p.units - at))
        total, squares = v.add(F64, total, x), v.add(F64, squares, v.mul(F64, x, x))
        at += v.lanes(F64)
    average = v.first_f64(v.fold(F64, total, v.add)) / p.units
    variance = v.first_f64(v.fold(F64, squares, v.add)) / p.units - average * average
    mean, factor, at = v.splat_f32(average), v.splat_f32(1 / sqrt((0 if variance < 0 else variance) + 1e-8)), 0
    while at < p.units:
        v.store(gate + at, v.mul(F32, v.sub(F32, v.load(gate + at), mean), factor))
        at += v.lanes(F32)


cdef inline Vec clipped(const Cell *p, Vec cell) noexcept nogil:
    return v.clamp(F32, cell, v.splat_f32(-p.limit), v.splat_f32(p.limit))


# ---- Floats ----

cdef Vec read_any_floats(const Cell *p, const char *source, Py_ssize_t start, Py_ssize_t at) noexcept nogil:
    if p.hidden_lane == F16:
        return v.load_as(F32, F16, source + 2 * (start + at), lanes_from(p, at))
    return v.load_first(source + 4 * (start + at), 4 * lanes_from(p, at))


cdef void write_any_floats(const Cell *p, char *target, Py_ssize_t start, Py_ssize_t at, Vec x) noexcept nogil:
    if p.hidden_lane == F16:
        v.store_as(F16, F32, target + 2 * (start + at), x, lanes_from(p, at))
    else:
        v.store_first(target + 4 * (start + at), x, 4 * lanes_from(p, at))


cdef inline bint is_plain(const Cell *p, Py_ssize_t at) noexcept nogil:
    """Whether a whole vector of float32 lies there. Only that case is worth inlining."""
    return p.hidden_lane == F32 and at + v.lanes(F32) <= p.units


cdef inline Vec read_floats(const Cell *p, const char *source, Py_ssize_t start, Py_ssize_t at) noexcept nogil:
    return v.load(source + 4 * (start + at)) if is_plain(p, at) else read_any_floats(p, source, start, at)


cdef inline void write_floats(const Cell *p, char *target, Py_ssize_t start, Py_ssize_t at, Vec x) noexcept nogil:
    if is_plain(p, at):
        v.store(target + 4 * (start + at), x)
    else:
        write_any_floats(p, target, start, at, x)


cdef Vec any_activation(const Cell *p, Vec x) noexcept nogil:
    return activate(p.activation, F32, x, v.splat_f32(p.a), v.splat_f32(p.b))


cdef inline Vec activated(const Cell *p, Vec x) noexcept nogil:
    return activate(TANH, F32, x, v.splat_f32(p.a), v.splat_f32(p.b)) if p.activation == TANH else any_activation(p, x)


cdef float *float_gate(const Cell *p, const Row *row, int gate) noexcept nogil:
    cdef float *values = gate_of(p, row, gate)
    cdef Py_ssize_t start = start_of(p, p.places[gate]), at = 0
    cdef const char *cell = row.cell if gate == OUTPUT_GATE else row.old_cell  # What its peephole sees.
    cdef Vec x
    while at < p.units:
        x = v.add(F32, read_floats(p, row.input_sums, start, at), read_floats(p, row.state_sums, start, at))
        if p.has_peepholes and gate != CELL_GATE:
            x = v.fma(F32, read_floats(p, vector_of(p, row, PEEPHOLES, gate), 0, at), read_floats(p, cell, 0, at), x)
        v.store(values + at, x)
        at += v.lanes(F32)
    if p.has_norms:
        standardize(p, values)
    at = 0
    while at < p.units:
        x = v.load(values + at)
        if p.has_norms:
            x = v.mul(F32, x, read_floats(p, vector_of(p, row, NORM_WEIGHTS, gate), 0, at))
        x = v.add(F32, x, read_floats(p, vector_of(p, row, BIASES, gate), 0, at))
        v.store(values + at, activated(p, x) if gate == CELL_GATE else m.logistic(F32, x))
        at += v.lanes(F32)
    return values


cdef inline void step_floats(const Cell *p, const Row *row, char *kept) noexcept nogil:
    """`kept` gets the input gate unless it is coupled, and then the cell, the forget gate and the output gate."""
    cdef const float *forget = float_gate(p, row, FORGET_GATE)
    cdef const float *fresh = float_gate(p, row, CELL_GATE)
    cdef const float *enter = NULL if p.is_coupled else float_gate(p, row, INPUT_GATE)
    cdef const float *leave
    cdef Py_ssize_t at = 0
    cdef Vec share, cell
    while at < p.units:
        share = v.load(enter + at) if enter else v.sub(F32, v.splat_f32(1), v.load(forget + at))
        cell = v.mul(F32, v.load(forget + at), read_floats(p, row.old_cell, 0, at))
        cell = clipped(p, v.fma(F32, share, v.load(fresh + at), cell))
        write_floats(p, row.cell, 0, at, cell)
        if kept:
            if enter:
                write_floats(p, kept, 0, at, share)
            write_floats(p, kept, start_of(p, 1), at, cell)
            write_floats(p, kept, start_of(p, 2), at, v.load(forget + at))
        at += v.lanes(F32)
    leave, at = float_gate(p, row, OUTPUT_GATE), 0
    while at < p.units:
        if kept:
            write_floats(p, kept, start_of(p, 3), at, v.load(leave + at))
        write_floats(p, row.hidden, 0, at,
                     v.mul(F32, v.load(leave + at), activated(p, read_floats(p, row.cell, 0, at))))
        at += v.lanes(F32)


cdef inline Vec biased_sum(Row row, Py_ssize_t at, Py_ssize_t size) noexcept nogil:
    cdef Vec x = v.add(F32, v.load_first(row.input_sums + at, size), v.load_first(row.state_sums + at, size))
    return v.add(F32, x, v.load_first(row.vectors + at, size))


cdef inline void step_usual_vector(
    Row row, const Py_ssize_t *starts, Vec limit, char *kept, Py_ssize_t length, Py_ssize_t at, Py_ssize_t size
) noexcept nogil:
    """`size` bytes from `at` on, of gates that are `length` bytes long."""
    cdef Vec enter = m.logistic(F32, biased_sum(row, starts[INPUT_GATE] + at, size))
    cdef Vec forget = m.logistic(F32, biased_sum(row, starts[FORGET_GATE] + at, size))
    cdef Vec fresh = m.tanh(F32, biased_sum(row, starts[CELL_GATE] + at, size))
    cdef Vec leave = m.logistic(F32, biased_sum(row, starts[OUTPUT_GATE] + at, size))
    cdef Vec cell = v.fma(F32, enter, fresh, v.mul(F32, forget, v.load_first(row.old_cell + at, size)))
    cell = v.clamp(F32, cell, v.sub(F32, v.zero(), limit), limit)
    v.store_first(row.cell + at, cell, size)
    v.store_first(row.hidden + at, v.mul(F32, leave, m.tanh(F32, cell)), size)
    if kept:
        v.store_first(kept + at, enter, size)
        v.store_first(kept + length + at, cell, size)
        v.store_first(kept + 2 * length + at, forget, size)
        v.store_first(kept + 3 * length + at, leave, size)


cdef void step_usual(const Cell *p, Row row, char *kept) noexcept nogil:
    """`step_floats` for float32, tanh and four plain gates."""
    cdef Py_ssize_t length = 4 * p.units, at = 0
    cdef Py_ssize_t[GATES] starts
    cdef Vec limit = v.splat_f32(p.limit)
    cdef int gate
    for gate in range(GATES):
        starts[gate] = p.places[gate] * length
    while at + VEC_BYTES <= length:
        step_usual_vector(row, starts, limit, kept, length, at, VEC_BYTES)
        at += VEC_BYTES
    if at < length:
        step_usual_vector(row, starts, limit, kept, length, at, length - at)


cdef void run_floats(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Cell *p = <const Cell *>parameters
    cdef int size = v.size_of(p.hidden_lane)
    cdef Py_ssize_t index
    cdef bint is_usual = p.hidden_lane == F32 and p.activation == TANH and p.a == 1 and p.b == 1
    is_usual = is_usual and not (p.is_coupled or p.has_peepholes or p.has_norms)
    cdef char *kept
    cdef Row row
    for index in range(window.start[0], window.stop[0]):
        row = row_at(p, operands, index, size, size, scratch)
        kept = operands[GATE_VALUES] + index * start_of(p, GATES) * size if operands[GATE_VALUES] else NULL
        if is_usual:
            step_usual(p, row, kept)
        else:
            step_floats(p, &row, kept)


# ---- Codes, which are held as whole float32s. No product is fused, so every tier gives the same ones. ----
# Their gates are in order, and their cell changes in place.

cdef Vec read_words(const Cell *p, const char *source, Py_ssize_t at) noexcept nogil:
    return v.load_as(F32, S16, source + 2 * at, lanes_from(p, at))


cdef Vec read_sums(const Cell *p, const char *source, Py_ssize_t start, Py_ssize_t at) noexcept nogil:
    return v.s32_to_f32(v.load_first(source + 4 * (start + at), 4 * lanes_from(p, at)))


cdef inline Vec saturated(Vec x) noexcept nogil:
    return v.clamp(F32, x, v.splat_f32(-32768), v.splat_f32(32767))


cdef inline Vec rescaled(Vec x, float scale) noexcept nogil:
    return saturated(v.round(F32, v.mul(F32, x, v.splat_f32(scale))))


cdef Vec plain_logistic(Vec x) noexcept nogil:
    """Within 3e-7. `m.logistic` differs between tiers in its last bits, which would now and then change a code."""
    cdef Vec power = v.mul(F32, v.clamp(F32, x, v.splat_f32(-20), v.splat_f32(20)), v.splat_f32(-M_LOG2E))
    cdef Vec whole = v.round(F32, power), one = v.splat_f32(1), series = one
    cdef Vec rest = v.mul(F32, v.sub(F32, power, whole), v.splat_f32(M_LN2))
    cdef int term
    for term in range(6, 0, -1):
        series = v.add(F32, one, v.mul(F32, series, v.mul(F32, rest, v.splat_f32(1.0 / term))))
    return v.div(F32, one, v.add(F32, one, v.add(S32, series, v.shift_left(S32, v.round_to_s32(whole), 23))))


cdef inline Vec logistic_code(Vec code, float scale) noexcept nogil:
    """In steps of 2^-15."""
    return rescaled(plain_logistic(v.mul(F32, code, v.splat_f32(scale))), 32768)


cdef inline Vec tanh_code(Vec code, float scale) noexcept nogil:
    return rescaled(v.sub(F32, plain_logistic(v.mul(F32, code, v.splat_f32(2 * scale))), v.splat_f32(0.5)), 65536)


cdef inline Vec quantized_sum(const Cell *p, const Row *row, int gate, Py_ssize_t at) noexcept nogil:
    cdef Scales scales = p.scales[gate]
    cdef Vec x = read_sums(p, row.input_sums, start_of(p, gate), at)
    cdef Vec other = read_sums(p, row.state_sums, start_of(p, gate), at)
    if not p.has_norms:
        x = v.add(F32, x, read_sums(p, vector_of(p, row, BIASES, gate), 0, at))
    if p.joins_sums:
        return rescaled(v.add(F32, x, other), scales.input)
    x = saturated(v.add(F32, rescaled(x, scales.input), rescaled(other, scales.state)))
    if p.has_peepholes and gate != CELL_GATE:
        other = v.mul(F32, read_words(p, vector_of(p, row, PEEPHOLES, gate), at), read_words(p, row.cell, at))
        x = saturated(v.add(F32, x, rescaled(other, scales.peephole)))
    return x


cdef float *quantized_gate(const Cell *p, const Row *row, int gate) noexcept nogil:
    cdef float *values = gate_of(p, row, gate)
    cdef Scales scales = p.scales[gate]
    cdef Py_ssize_t at = 0
    cdef Vec x, bias
    while at < p.units:
        v.store(values + at, quantized_sum(p, row, gate, at))
        at += v.lanes(F32)
    if p.has_norms:
        standardize(p, values)
    at = 0
    while at < p.units:
        x = v.load(values + at)
        if p.has_norms:  # Its bias is in 1024ths of its weights' step.
            bias = v.mul(F32, read_sums(p, vector_of(p, row, BIASES, gate), 0, at), v.splat_f32(1.0 / 1024))
            x = v.add(F32, v.mul(F32, x, read_words(p, vector_of(p, row, NORM_WEIGHTS, gate), at)), bias)
            x = rescaled(x, scales.norm)
        v.store(values + at,
                tanh_code(x, scales.activated) if gate == CELL_GATE else logistic_code(x, scales.activated))
        at += v.lanes(F32)
    return values


cdef inline void step_codes(const Cell *p, const Row *row) noexcept nogil:
    cdef const float *forget = quantized_gate(p, row, FORGET_GATE)
    cdef const float *fresh = quantized_gate(p, row, CELL_GATE)
    cdef const float *enter = NULL if p.is_coupled else quantized_gate(p, row, INPUT_GATE)
    cdef const float *leave
    cdef float step = 1.0 / 32768
    cdef Py_ssize_t at = 0
    cdef Vec share, x
    while at < p.units:
        share = v.load(enter + at) if enter else v.sub(F32, v.splat_f32(32767), v.load(forget + at))
        x = rescaled(v.mul(F32, v.load(forget + at), read_words(p, row.cell, at)), step)
        x = v.add(F32, x, rescaled(v.mul(F32, share, v.load(fresh + at)), step * step / p.cell_scale))
        v.store_as(S16, S32, row.cell + 2 * at, v.round_to_s32(clipped(p, x)), lanes_from(p, at))
        at += v.lanes(F32)
    leave, at = quantized_gate(p, row, OUTPUT_GATE), 0
    while at < p.units:
        x = v.mul(F32, v.load(leave + at), tanh_code(read_words(p, row.cell, at), p.cell_scale))
        x = v.round_to_s32(v.add(F32, rescaled(x, step * step / p.hidden_scale), v.splat_f32(p.hidden_offset)))
        if p.hidden_lane == U8:
            v.store_as(U8, S32, row.hidden + at, x, lanes_from(p, at))
        else:
            v.store_as(S8, S32, row.hidden + at, x, lanes_from(p, at))
        at += v.lanes(F32)


cdef void run_codes(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Cell *p = <const Cell *>parameters
    cdef Py_ssize_t index
    cdef Row row
    for index in range(window.start[0], window.stop[0]):
        row = row_at(p, operands, index, 4, 2, scratch)
        step_codes(p, &row)


def floats(Cell parameters):
    return bind(run_floats, &parameters, sizeof(parameters))


def codes(Cell parameters):
    return bind(run_codes, &parameters, sizeof(parameters))
