"""A model, with what its file says of its inputs and outputs."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import acl
from acl.cli.boxes import Detector, find_detector
from acl.formats import tflite
from acl.formats.source import Source
from acl.graph import Model


class Loaded:
    """`normalisations` has, by an input's name, the mean and deviation of its levels from 0 to 1."""

    def __init__(self, model: Model, file: Path | bytes) -> None:
        self.model = model
        self.normalisations: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self.detector: Detector | None = None
        with Source(file) as source:
            if source.is_tflite:
                self._describe(source)

    def _describe(self, source: Source) -> None:
        records = tflite.read_model(source)
        description = tflite.read_description(records, source)
        for spec, meaning in zip(self.model.inputs, description.inputs, strict=False):
            if len(meaning.mean) in (1, 3) and len(meaning.std) in (1, 3):
                self.normalisations[spec.name] = np.array(meaning.mean) / 255, np.array(meaning.std) / 255
        self.detector = find_detector(records, description, [spec.name for spec in self.model.outputs])

    def real(self, outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The outputs, with codes turned into the values that they stand for."""
        scalings = self.model.quantization
        return {
            name: np.asarray(acl.dequantize(acl.Tensor(y, scalings[name])))
            if name in scalings and y.itemsize <= 2
            else y
            for name, y in outputs.items()
        }
