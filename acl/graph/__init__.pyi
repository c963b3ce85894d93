# What the package offers. Each name is imported on first use.
from acl.graph import onnx_backend as onnx_backend
from acl.graph.backends.profiling import LayerProfile as LayerProfile
from acl.graph.backends.profiling import Profile as Profile
from acl.graph.building import Graph as Graph
from acl.graph.frontends.draft import Value as Value
from acl.graph.loading import load as load
from acl.graph.model import Model as Model
from acl.graph.network.nodes import TensorSpec as TensorSpec
from acl.graph.session import Session as Session
