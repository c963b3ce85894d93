"""One operator in ONNX Runtime, or in XNNPACK through LiteRT: built once, with its output allocated in advance."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import flatbuffers
import numpy as np
import onnxruntime
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from onnx import helper, numpy_helper

onnxruntime.set_default_logger_severity(3)

# An array, and its (scale, offset) or None.
LiteTensor = tuple[np.ndarray, tuple[float, int] | None]


def ort_op(op: str, inputs: Sequence[Any], threads: int, domain: str = "", **attributes: Any) -> Callable[[], None]:
    """An input is an array, or a constant wrapped in a tuple of one."""
    named = {f"input{index}": value for index, value in enumerate(inputs)}
    fed = {name: value for name, value in named.items() if isinstance(value, np.ndarray)}
    graph = helper.make_graph(
        [helper.make_node(op, list(named), ["result"], domain=domain, **attributes)],
        op,
        [helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for k, x in fed.items()],
        [helper.make_empty_tensor_value_info("result")],
        [numpy_helper.from_array(np.asarray(named[name][0]), name) for name in named.keys() - fed.keys()],
    )
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("com.microsoft", 1)]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    (result,), binding = session.run(None, fed), session.io_binding()
    for name, array in fed.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("result", "cpu", 0, result.dtype, result.shape, result.ctypes.data)
    return lambda _alive=(fed, result): session.run_with_iobinding(binding)


def ort_codes(codes: np.ndarray, quantization: tuple[float, int]) -> list[Any]:
    """int8 codes with their scale and offset, moved to uint8, where ONNX Runtime and PyTorch are fastest."""
    return [codes.view("uint8") ^ 128, *ort_quantization(quantization)]


def ort_quantization(quantization: tuple[float, int]) -> list[Any]:
    return [(np.float32(quantization[0]),), (np.uint8(quantization[1] + 128),)]


def tfl_options(name: str, **fields: Any) -> Any:
    options = getattr(schema, f"{name}OptionsT")()
    vars(options).update(fields)
    return options


def litert_op(
    op: str, options: Any, fed: Sequence[LiteTensor], constants: Sequence[LiteTensor], output: LiteTensor, threads: int
) -> Callable[[], None]:
    """A model of one built-in operator. `output` gives only the result's shape, type and quantization."""
    tensors = [*fed, *constants, output]
    code = schema.OperatorCodeT()
    code.builtinCode = getattr(schema.BuiltinOperator, op)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    node = schema.OperatorT()
    *node.inputs, last = range(len(tensors))
    node.outputs, node.builtinOptions = [last], options
    node.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
    graph = schema.SubGraphT()
    graph.tensors = [_lite_tensor(index, *tensor) for index, tensor in enumerate(tensors)]
    graph.inputs, graph.outputs, graph.operators = node.inputs[: len(fed)], [last], [node]
    model = schema.ModelT()
    model.version, model.subgraphs, model.operatorCodes = 3, [graph], [code]
    model.buffers = [schema.BufferT() for _ in range(len(tensors) + 1)]
    for buffer, (array, _) in zip(model.buffers[len(fed) + 1 :], constants, strict=False):
        buffer.data = np.frombuffer(array.tobytes(), "uint8")
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = Interpreter(model_content=bytes(builder.Output()), num_threads=threads)
    interpreter.allocate_tensors()
    for index, (array, _) in enumerate(fed):
        interpreter.set_tensor(index, array)
    return interpreter.invoke


def _lite_tensor(index: int, array: np.ndarray, quantization: tuple[float, int] | None) -> Any:
    tensor = schema.TensorT()
    tensor.name, tensor.buffer, tensor.shape = str(index), index + 1, list(array.shape)
    tensor.type = getattr(schema.TensorType, array.dtype.name.upper())
    if quantization:
        tensor.quantization = schema.QuantizationParametersT()
        tensor.quantization.scale, tensor.quantization.zeroPoint = ([each] for each in quantization)
    return tensor
