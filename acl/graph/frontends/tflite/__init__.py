"""From a TFLite file to a `Network`."""

from __future__ import annotations

import numpy as np

from acl.formats.source import Source
from acl.formats.tflite import read_description, read_model
from acl.graph.frontends.tflite.translation import Translation
from acl.graph.network.nodes import Network


def translate(source: Source) -> Network:
    model = read_model(source)
    description = read_description(model, source)
    with np.errstate(all="ignore"):
        network = Translation(model).network()
    return network._replace(metadata=description.texts, labels=description.labels)
