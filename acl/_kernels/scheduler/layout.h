/* Fills a kernel's parameters from a dict, by the struct's layout. tools/layouts.py has Cython write the layouts. */
#pragma once

#include <Python.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { MEMBER_STRUCT, MEMBER_ARRAY, MEMBER_TRUTH, MEMBER_INDEX, MEMBER_SIGNED, MEMBER_UNSIGNED, MEMBER_REAL };

/* A layout is a list of these. A struct is followed by its members, and an array by its first element. */
typedef struct {
    uint32_t offset, size;
    uint16_t kind, parts;
} Member;

#define MEMBER_OF_WHOLE(path) (((Whole *)0)->path)
#define PLACE(path) offsetof(Whole, path), sizeof MEMBER_OF_WHOLE(path)
#define INTEGER_KIND(path) ((__typeof__(MEMBER_OF_WHOLE(path)))-1 > 0 ? MEMBER_UNSIGNED : MEMBER_SIGNED)

/* The next member, and its name. The names follow one another in one string, so that loading relocates nothing. */
typedef struct {
    const Member *member;
    const char *name;
} LayoutCursor;

/* Like those below, it returns -1 with an exception set if it fails. */
static __attribute__((cold)) int fill_integer(char *to, const Member *member, const char *name, PyObject *value) {
    const int is_cast = member->kind != MEMBER_INDEX && PyNumber_Check(value);
    PyObject *number = is_cast ? PyNumber_Long(value) : PyNumber_Index(value);
    if (!number) return -1;
    const int is_signed = member->kind != MEMBER_UNSIGNED, spare = 64 - 8 * (int)member->size;
    const uint64_t bits = is_signed ? (uint64_t)PyLong_AsLongLong(number) : PyLong_AsUnsignedLongLong(number);
    Py_DECREF(number);
    if (bits == UINT64_MAX && PyErr_Occurred()) return -1;
    const uint64_t top = bits << spare;
    if (bits != (is_signed ? (uint64_t)((int64_t)top >> spare) : top >> spare)) {
        PyErr_Format(PyExc_OverflowError, "%R is too large for the parameter '%s'", value, name);
        return -1;
    }
    memcpy(to, &bits, member->size); /* The kernels are little-endian throughout. */
    return 0;
}

static __attribute__((cold)) int fill_real(char *to, const Member *member, PyObject *value) {
    const double wide = PyFloat_AsDouble(value);
    const float narrow = (float)wide;
    if (wide == -1 && PyErr_Occurred()) return -1;
    memcpy(to, member->size == sizeof narrow ? (const void *)&narrow : &wide, member->size);
    return 0;
}

static int fill_member(char *whole, LayoutCursor *cursor, PyObject *value);

/* Planners mostly list the fields in the struct's order. Trying the next one first spares hashing a new key. */
static __attribute__((cold)) PyObject *field_named(PyObject *fields, const char *name, Py_ssize_t *place) {
    PyObject *key, *value;
    for (int turn = 0; turn < 2 && PyDict_CheckExact(fields); turn++, *place = 0) {
        while (PyDict_Next(fields, place, &key, &value)) {
            if (PyUnicode_CheckExact(key) && PyUnicode_CompareWithASCIIString(key, name) == 0) return Py_NewRef(value);
        }
    }
    return PyMapping_GetItemString(fields, name);
}

static __attribute__((cold)) int fill_members(char *whole, int count, LayoutCursor *cursor, PyObject *fields) {
    if (PyDict_Check(fields) && PyDict_Size(fields) > count) {
        PyErr_Format(PyExc_TypeError, "a struct of %d members has a parameter too many: %R", count, fields);
        return -1;
    }
    int status = 0;
    Py_ssize_t place = 0;
    for (int i = 0; i < count && status == 0; i++) {
        PyObject *value = field_named(fields, cursor->name, &place);
        if (!value && PyErr_ExceptionMatches(PyExc_KeyError))
            PyErr_Format(PyExc_ValueError, "No value specified for struct attribute '%s'", cursor->name);
        status = value ? fill_member(whole, cursor, value) : -1;
        Py_XDECREF(value);
    }
    return status;
}

static __attribute__((cold)) int fill_elements(char *whole, uint32_t size, const char *name, LayoutCursor *cursor,
                                               PyObject *values) {
    const LayoutCursor first = *cursor;
    const Py_ssize_t step = first.member->size, count = size / step;
    PyObject *items = PySequence_Tuple(values);
    if (!items) return -1;
    int status = PyTuple_Size(items) == count ? 0 : -1;
    if (status) PyErr_Format(PyExc_IndexError, "the parameter '%s' needs %zd values, got %R", name, count, items);
    for (Py_ssize_t i = 0; i < count && status == 0; i++) {
        *cursor = first;
        status = fill_member(whole + i * step, cursor, PyTuple_GetItem(items, i));
    }
    Py_DECREF(items);
    return status;
}

/* Moves the cursor past the member and its parts. */
static __attribute__((cold, noinline)) int fill_member(char *whole, LayoutCursor *cursor, PyObject *value) {
    const Member *member = cursor->member++;
    const char *name = cursor->name;
    char *to = whole + member->offset;
    cursor->name += strlen(name) + 1;
    if (strcmp(Py_TYPE(value)->tp_name, "numpy.ndarray") == 0) {
        PyErr_Format(PyExc_TypeError, "'%s' is a bare array, whose type nothing checks: pass table(array, dtype)", name);
        return -1;
    }
    switch (member->kind) {
    case MEMBER_STRUCT: return fill_members(whole, member->parts, cursor, value);
    case MEMBER_ARRAY: return fill_elements(whole, member->size, name, cursor, value);
    case MEMBER_TRUTH: return (*(int *)to = PyObject_IsTrue(value)) < 0 ? -1 : 0;
    case MEMBER_REAL: return fill_real(to, member, value);
    default: return fill_integer(to, member, name, value);
    }
}

/* If it fails, it leaves an exception set. */
static __attribute__((cold, noinline, unused)) void fill_struct(void *whole, const Member *layout, const char *names,
                                                                PyObject *fields) {
    LayoutCursor cursor = {layout, names};
    memset(whole, 0, layout->size);
    fill_member(whole, &cursor, fields);
}
