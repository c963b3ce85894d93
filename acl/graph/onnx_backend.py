"""ONNX's backend interface (`onnx.backend.base`), through which its conformance tests run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from acl.core.errors import Error
from acl.graph.frontends import read_network
from acl.graph.model import Model
from acl.graph.network.definitions import DEFINITIONS

__all__ = ["AclBackend", "AclBackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class AclBackendRep(BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Take a list in the model's order, a dict by name or one array, and return the outputs in order."""
        if isinstance(inputs, list | tuple):
            if len(inputs) != len(self.model.inputs):
                raise Error(f"run: got {len(inputs)} inputs for {self.model}")
            inputs = {spec.name: _as_array(given) for spec, given in zip(self.model.inputs, inputs, strict=True)}
        outputs, names = self.model.run(inputs), [spec.name for spec in self.model.outputs]
        return namedtupledict("Outputs", names)(*(outputs[name] for name in names))


def _as_array(given: Any) -> Any:
    return onnx.numpy_helper.to_array(given) if isinstance(given, onnx.TensorProto) else given


class AclBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: Any, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device)
        except Error:
            return False
        return True

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> AclBackendRep:
        """As `acl.load`, but random operators are refused: ONNX names no generator, so no result could conform."""
        if not cls.supports_device(device):
            raise Error(f"prepare: the device must be 'CPU', got {device!r}")
        network = read_network(model)
        if random := sorted({node.op for node in network.nodes if DEFINITIONS[node.op].random}):
            raise Error(f"prepare: the backend doesn't run the random operators {random}; acl.load does")
        return AclBackendRep(Model(network))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        given = inputs if isinstance(inputs, Mapping) else dict(zip(filter(None, node.input), inputs, strict=True))
        arrays, helper = {name: np.asarray(value) for name, value in given.items()}, onnx.helper
        typed = [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for n, x in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], "node", typed, outputs), opset_imports=[opset])
        return cls.prepare(model, device).run(arrays)


is_compatible = AclBackend.is_compatible
prepare = AclBackend.prepare
run_model = AclBackend.run_model
run_node = AclBackend.run_node
supports_device = AclBackend.supports_device
