"""ONNX Runtime's error classes. Here each is an `acl.Error` too."""

from acl.core.errors import Error


class InvalidArgument(Error):
    """The inputs, or the names of the outputs, don't suit the model."""


class NoSuchFile(Error):
    """The model's file is missing."""


class InvalidProtobuf(Error):
    """The model is cut short or corrupt."""


class NotImplemented(Error):
    """The model or an option needs what acl doesn't have."""


class Fail(Error):
    """Any other failure to load or to run."""


# acl raises none of these, but programs name them in their `except` clauses.
class DeviceReset(Error): ...


class EngineError(Error): ...


class EPFail(Error): ...


class InvalidGraph(Error): ...


class ModelLoadCanceled(Error): ...


class ModelLoaded(Error): ...


class ModelRequiresCompilation(Error): ...


class NoModel(Error): ...


class NotFound(Error): ...


class RuntimeException(Error): ...
