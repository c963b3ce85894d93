"""`InferenceSession`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.formats import onnx
from acl.formats.source import Corrupt, Source, rereadable
from acl.graph import TensorSpec, load
from acl.onnxruntime.capi import onnxruntime_pybind11_state as errors
from acl.onnxruntime.options import RunOptions, SessionOptions
from acl.onnxruntime.values import IOBinding, NodeArg, OrtValue, type_text

PROVIDER = "CPUExecutionProvider"
_NO_VERSION = 2**63 - 1

Providers = Sequence[str | tuple[str, Mapping[str, Any]]] | None


class ModelMetadata:
    def __init__(self, header: Mapping[str, Any], texts: Mapping[str, str]) -> None:
        graph = header.get("graph", {})
        self.producer_name: str = header.get("producer_name", "")
        self.domain: str = header.get("domain", "")
        self.description: str = header.get("doc_string", "")
        self.version: int = header.get("model_version", _NO_VERSION)
        self.graph_name: str = graph.get("name", "")
        self.graph_description: str = graph.get("doc_string", "")
        self.custom_metadata_map = dict(texts)


class InferenceSession:
    """A model. Like an `acl.graph.Model`, it is safe to run from several threads."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"the model must be a path or bytes, got {type(path_or_bytes).__name__}")
        self.set_providers(providers)
        self._options = sess_options or SessionOptions()
        model = rereadable(path_or_bytes)
        try:
            self._model = load(model, threads=max(self._options.intra_op_num_threads, 0) or None)
        except Error as error:
            raise _failure_to_load(error)(error) from error
        with Source(model) as source:
            header = {} if source.is_tflite else onnx.read_header(source)
        self._metadata = ModelMetadata(header, self._model.metadata)
        self._sizes: dict[Any, int] = dict(self._options.free_dimensions)
        self._output_names = [spec.name for spec in self._model.outputs]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[np.ndarray]:
        """The outputs of those names, or else all, as a list."""
        if run_options is not None and run_options.terminate:
            raise errors.Fail("run: the terminate flag is set")
        names = output_names if output_names is None or isinstance(output_names, str) else list(output_names)
        try:
            results = self._model.run(input_feed, names or None)
        except Error as error:
            # The model names itself for what it is given, and a node for what goes wrong within.
            raise (errors.InvalidArgument if str(error).startswith("run:") else errors.Fail)(error) from error
        return [results[name] for name in names or self._output_names]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if not iobinding.outputs:
            raise errors.InvalidArgument("run_with_iobinding: no output is bound")
        iobinding.deliver(self.run(list(iobinding.outputs), iobinding.inputs, run_options))

    def get_inputs(self) -> list[NodeArg]:
        return list(map(self._described, self._model.inputs))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(self._described, self._model.outputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(map(self._described, self._model.defaults))

    def _described(self, spec: TensorSpec) -> NodeArg:
        return NodeArg(spec.name, type_text(spec.dtype), [self._sizes.get(size, size) for size in spec.shape or ()])

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(self, providers: Providers = None, provider_options: object = None) -> None:
        """As in ONNX Runtime, one that isn't available is left out, with a warning."""
        listed = [providers] if isinstance(providers, str) else providers or ()
        for name in (each if isinstance(each, str) else each[0] for each in listed):
            if name != PROVIDER:
                warnings.warn(f"the provider {name!r} isn't available, so {PROVIDER} runs the model", stacklevel=2)

    def enable_fallback(self) -> None:
        """There is only one provider."""

    def disable_fallback(self) -> None:
        """There is only one provider."""

    def end_profiling(self) -> str:
        """No profile is written, so there is no file to name. See `Model.profile`."""
        return ""


def _failure_to_load(error: Error) -> type[Error]:
    if isinstance(error.__cause__, FileNotFoundError):
        return errors.NoSuchFile
    if isinstance(error.__cause__, Corrupt):
        return errors.InvalidProtobuf
    return errors.NotImplemented if "isn't supported" in str(error) else errors.Fail
