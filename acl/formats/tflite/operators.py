"""The builtin operators' names, and the layout of their options, from schema.fbs."""

from __future__ import annotations

import struct
from typing import Any

from acl._kernels.formats.flatbuffers import Table
from acl.formats.source import Corrupt

# In the order of their codes, as far as the StableHLO ones.
NAMES = """
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR
    FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION
    LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH
    CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER
    BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE
    BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM
    ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE
    EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR
    ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE
    RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND
    COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE
    NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL
    PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS HASHTABLE
    HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE
    BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1
    UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR
    RIGHT_SHIFT
""".split()  # noqa: SIM905
COMPOSITE = "STABLEHLO_COMPOSITE"
_COMPOSITE_CODE = 206

# Operators, then their options in slot order as name:type or name:type=default, with _ for a slot that isn't needed.
# A type is a letter of `struct`, "ints" or "text". Note that widths come before heights.
_WINDOW = "padding:b stride_w:i stride_h:i"
_OPTIONS = {
    "CONV_2D": f"{_WINDOW} activation:b dilation_w:i=1 dilation_h:i=1",
    "DEPTHWISE_CONV_2D": f"{_WINDOW} _ activation:b dilation_w:i=1 dilation_h:i=1",
    "TRANSPOSE_CONV": f"{_WINDOW} activation:b",
    "CONV_3D": "padding:b stride_d:i stride_w:i stride_h:i activation:b dilation_d:i=1 dilation_w:i=1 dilation_h:i=1",
    "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D": f"{_WINDOW} width:i height:i activation:b",
    "FULLY_CONNECTED": "activation:b weights_format:b keep_num_dims:?",
    "BATCH_MATMUL": "adj_x:? adj_y:?",
    "ADD SUB MUL DIV L2_NORMALIZATION": "activation:b",
    "CONCATENATION": "axis:i activation:b",
    "SOFTMAX": "beta:f",
    "LEAKY_RELU": "alpha:f",
    "GELU": "approximate:?",
    "LOCAL_RESPONSE_NORMALIZATION": "radius:i bias:f alpha:f beta:f",
    "LSTM": "activation:b cell_clip:f projection_clip:f kernel_type:b",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "activation:b cell_clip:f projection_clip:f time_major:? _ is_diagonal:?",
    "BIDIRECTIONAL_SEQUENCE_LSTM": "activation:b cell_clip:f projection_clip:f merge_outputs:? time_major:?=1",
    "RNN": "activation:b",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "time_major:? activation:b",
    "BIDIRECTIONAL_SEQUENCE_RNN": "time_major:? activation:b merge_outputs:?",
    "SVDF": "rank:i activation:b",
    "RESIZE_BILINEAR": "_ _ align_corners:? half_pixel_centers:?",
    "RESIZE_NEAREST_NEIGHBOR": "align_corners:? half_pixel_centers:?",
    "RESHAPE": "new_shape:ints",
    "SQUEEZE": "axes:ints",
    "SPACE_TO_DEPTH DEPTH_TO_SPACE": "block_size:i",
    "GATHER": "axis:i batch_dims:i",
    "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL": "keep_dims:?",
    "STRIDED_SLICE": "begin_mask:i end_mask:i ellipsis_mask:i new_axis_mask:i shrink_axis_mask:i offset:?",
    "PACK UNPACK": "_ axis:i",
    "ONE_HOT": "axis:i",
    "MIRROR_PAD": "mode:b",
    "REVERSE_SEQUENCE": "sequence_axis:i batch_axis:i",
    "CUMSUM": "exclusive:? reverse:?",
    "IF": "then_subgraph:i else_subgraph:i",
    "WHILE": "condition_subgraph:i body_subgraph:i",
    "CALL_ONCE": "subgraph:i",
    "VAR_HANDLE": "container:text shared_name:text",
    COMPOSITE: "_ subgraph:i",
}
_LAYOUTS = {name: fields for names, fields in _OPTIONS.items() for name in names.split()}

Field = tuple[int, str, str, int]  # Slot, name, type and default.


def builtin_name(code: int) -> str:
    if 0 <= code < len(NAMES):
        return NAMES[code]
    return COMPOSITE if code == _COMPOSITE_CODE else f"the builtin operator number {code}"


def fields_of(name: str) -> list[Field]:
    fields = []
    for slot, field in enumerate(_LAYOUTS.get(name, "").split()):
        if field != "_":
            key, type, default = (*field.replace("=", ":").split(":"), "0")[:3]
            fields.append((slot, key, type, int(default)))
    return fields


def builtin_options(fields: list[Field], table: Table | None) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for slot, key, type, default in fields:
        if type == "ints":
            options[key] = table.numbers(slot, "i") if table else ()
        elif type == "text":
            options[key] = table.text(slot) if table else ""
        else:
            options[key] = table.scalar(slot, type, default) if table else default
    return options


def custom_options(name: str, data: bytes) -> dict[str, Any]:
    """Each custom operator has a layout of its own, so those of the others stay unread."""
    if name == "TFLite_Detection_PostProcess":
        from acl.formats.tflite import flexbuffers

        return flexbuffers.read_numbers(data)
    if name == "Convolution2DTransposeBias":  # MediaPipe's: a C struct, whose padding counts from 1.
        if len(data) < 12:
            raise Corrupt(f"the options of {name} are cut short")
        padding, stride_w, stride_h = struct.unpack_from("<3i", data)
        return {"padding": padding - 1, "stride_w": stride_w, "stride_h": stride_h}
    return {}
