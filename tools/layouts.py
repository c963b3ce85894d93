"""Has Cython describe each struct that it fills from a dict, for scheduler/layout.h to follow.

Left to itself, it writes a long function for each struct, which every tier then compiles.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from Cython.Compiler.Code import UtilityCode
from Cython.Compiler.PyrexTypes import CStructOrUnionType, c_bint_type, c_py_ssize_t_type

_READER = UtilityCode(proto='#include "scheduler/layout.h"\n')
_CONVERTER = """
static __attribute__((cold, noinline, unused)) {struct} {function}(PyObject *fields) {{
    typedef {struct} Whole;
    static const Member layout[] = {{
        {members}
    }};
    Whole whole;
    fill_struct(&whole, layout, "{names}", fields);
    return whole;
}}
"""


def members(name: str, path: str, ctype: Any) -> Iterator[tuple[str, str]]:
    """The name and the `Member` of what lies at `path` in the struct, and then those of its parts."""
    ctype = ctype.resolve()
    place = f"PLACE({path[1:]})" if path else "0, sizeof(Whole)"
    if ctype.is_struct and ctype.scope.var_entries:
        yield name, f"{{{place}, MEMBER_STRUCT, {len(ctype.scope.var_entries)}}}"
        for entry in ctype.scope.var_entries:
            yield from members(entry.name, f"{path}.{entry.cname}", entry.type)
    elif ctype.is_array:
        yield name, f"{{{place}, MEMBER_ARRAY, 1}}"
        yield from members("", f"{path}[0]", ctype.base_type)
    elif ctype is c_bint_type:
        yield name, f"{{{place}, MEMBER_TRUTH, 0}}"
    elif ctype is c_py_ssize_t_type:
        yield name, f"{{{place}, MEMBER_INDEX, 0}}"
    elif ctype.is_int or ctype.is_enum:
        yield name, f"{{{place}, INTEGER_KIND({path[1:]}), 0}}"
    elif ctype.is_float:
        yield name, f"{{{place}, MEMBER_REAL, 0}}"
    else:
        raise TypeError(f"{name} is a {ctype}, but a kernel's parameters are numbers, arrays and structs")


def _use_layout(struct: Any, scope: Any) -> bool:
    if struct._convert_from_py_code is None:
        names, rows = zip(*members("", "", struct), strict=True)
        declaration, function = struct.empty_declaration_code(), struct.from_py_function
        converter = _CONVERTER.format(
            struct=declaration, function=function, members=",\n        ".join(rows), names="\\0".join(names)
        )
        struct._convert_from_py_code = UtilityCode(
            proto=f"static {declaration} {function}(PyObject *);\n", impl=converter, requires=[_READER]
        )
    scope.use_utility_code(struct._convert_from_py_code)
    return True


def install() -> None:
    CStructOrUnionType.create_from_py_utility_code = _use_layout
