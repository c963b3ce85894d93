"""The only ways in which a user's names and text reach the source. None lets them become code."""

from __future__ import annotations

import re

from acl.ckw._types import expect
from acl.core.errors import Error

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,199}")

# A tile's name gets a prefix, but a kernel's stands alone and must keep clear of the language's own.
_RESERVED = re.compile(
    r"""
    _.* | G\d+__.* | T\d+(__\d+)? | (CL|CLK|FLT|DBL|HALF|FP|M|cl)_.* | U?(CHAR|SHRT|INT|LONG)_(MIN|MAX|BIT)
    | NAN | INFINITY | NULL | MAXFLOAT | HUGE_VALF? | (u?(char|short|int|long)|half|float|double|bool|quad)\d*
    | (size|ptrdiff|u?intptr|sampler|event|queue|ndrange|image[123]d\w*)_t
    | auto|break|case|const|continue|default|do|else|enum|extern|for|goto|if|inline|register|restrict|return|signed
    | sizeof|static|struct|switch|typedef|union|unsigned|void|volatile|while|true|false|main|complex|imaginary|asm
    | kernel|global|local|constant|private|generic|uniform|pipe|(read|write)_(only|write)|vec_step|typeof
    | (convert|as)_(u?(char|short|int|long)|half|float|double)\w* | (native|half|fast|atomic|atom|work_group)_\w+
    | v(load|store)(a?_half\w*|\d+) | (read|write)_image(f|h|i|ui) | get_(global|local|group|num|work|image)_\w+
    | a?(sin|cos|tan)(h|pi)?|atan2(pi)?|sincos|exp(2|10|m1)?|log(2|10|1p|b)?|r?sqrt|cbrt|pow[nr]?|rootn|hypot|erfc?
    | [lt]gamma|ceil|floor|round|rint|trunc|f?abs|abs_diff|f?(min|max)|(min|max)mag|clamp|mix|(smooth)?step|sign(bit)?
    | copysign|fma|mad(24|_hi|_sat)?|mul(24|_hi)|(add|sub)_sat|r?hadd|clz|ctz|popcount|rotate|upsample|fdim|fmod|fract
    | frexp|ilogb|ldexp|modf|nan|nextafter|remainder|remquo|degrees|radians|dot|cross|distance|length|normalize
    | is(nan|inf|finite|normal|(un)?ordered|(not)?equal|(less|greater)(equal)?|lessgreater)|any|all|(bit)?select
    | shuffle2?|barrier|(read_|write_)?mem_fence|prefetch|printf
    """,
    re.VERBOSE,
)


def identifier(name: object, what: str) -> str:
    match = _IDENTIFIER.fullmatch(name) if isinstance(name, str) else None
    if match is None:
        raise Error(f"{what} is {name!r}; it takes up to 200 ASCII letters, digits and underscores, and no digit first")
    return match.group()


def kernel_name(name: object) -> str:
    checked = identifier(name, "emit_kernel: name")
    if _RESERVED.fullmatch(checked):
        raise Error(f"emit_kernel: name is {checked!r}, which is reserved in OpenCL C; choose another")
    return checked


def comment(text: object) -> str:
    line = expect(str, text, "op_comment: text").rstrip(" ")
    # A final backslash, or the trigraph for one, would make the next statement part of the comment.
    if not line.isprintable() or line.endswith(("\\", "??/")):
        raise Error(
            f"op_comment: text is {text!r}; it takes one line of printable text that doesn't end in a backslash"
        )
    return f"// {line}"


def printf_text(text: object, what: str) -> str:
    """`text` as part of a format string that prints exactly it."""
    checked = expect(str, text, what)
    if "\0" in checked:
        raise Error(f"{what} is {text!r}; it takes text without a null character")
    data = checked.replace("%", "%%").encode(errors="backslashreplace")
    return "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in data)
