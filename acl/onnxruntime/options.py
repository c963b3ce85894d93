"""The options of a session and of a run. Those that can't change a result are kept, and otherwise ignored."""

from __future__ import annotations

import enum

from acl.onnxruntime.capi import onnxruntime_pybind11_state as errors


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class _Options:
    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def _add_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def _get_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} does not have configuration with key: {key}")
        return self._entries[key]


class SessionOptions(_Options):
    """`intra_op_num_threads` is the most threads for the session's runs, and 0 is the process's setting."""

    intra_op_num_threads = 0
    inter_op_num_threads = 0
    enable_cpu_mem_arena = enable_mem_pattern = enable_mem_reuse = use_per_session_threads = True
    enable_profiling = use_deterministic_compute = False
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    execution_order = ExecutionOrder.DEFAULT
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    optimized_model_filepath = ""
    profile_file_prefix = "onnxruntime_profile_"

    add_session_config_entry = _Options._add_entry
    get_session_config_entry = _Options._get_entry

    def __init__(self) -> None:
        super().__init__()
        self.free_dimensions: dict[str, int] = {}

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """The session then reports that size in its inputs' and outputs' shapes."""
        self.free_dimensions[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """The size stays free."""

    def add_initializer(self, name: str, value: object) -> None:
        raise errors.NotImplemented("add_initializer: a session's weights are those of its file")

    def add_external_initializers(self, names: object, values: object) -> None:
        raise errors.NotImplemented("add_external_initializers: a session's weights are those of its file")

    def register_custom_ops_library(self, path: str) -> None:
        raise errors.NotImplemented("register_custom_ops_library: acl can't run ONNX Runtime's custom operators")


class RunOptions(_Options):
    """A run that starts while `terminate` is set fails. One that has begun goes on."""

    terminate = only_execute_path_to_fetches = False

    add_run_config_entry = _Options._add_entry
    get_run_config_entry = _Options._get_entry
