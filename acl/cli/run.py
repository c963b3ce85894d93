"""`acl run`."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import acl
from acl.cli.classes import best_classes, class_scores, read_labels
from acl.cli.printing import complain, explain, print_json, print_table
from acl.cli.samples import Sample, Stray, find_samples
from acl.cli.saving import archive

Outputs = dict[str, np.ndarray]


def main(options: argparse.Namespace) -> int:
    """A file that fails doesn't stop the others, but makes the status 1."""
    labels = read_labels(options.labels) if options.labels else None
    model = acl.load(options.model)
    samples = find_samples(model, options.inputs)
    are_several = len(samples) > 1 or samples[0].is_from_folder
    reports, status, finished = [], 0, 0
    with archive(options.output, options.force) if options.output else contextlib.nullcontext() as save:
        progress, under_the_bar = _with_progress(samples) if are_several else (samples, contextlib.nullcontext)
        for sample in progress:
            try:
                outputs = model.run(sample.read(model, options))
            except (acl.Error, OSError) as error:
                with under_the_bar():
                    complain(f"skipped {sample}" if isinstance(error, Stray) else _about(sample, error))
                status |= not isinstance(error, Stray)
                continue
            classes, finished = _classes(sample, outputs, labels, options), finished + 1
            if save:
                save({f"{sample}/{name}": output for name, output in outputs.items()} if are_several else outputs)
            if options.json:
                reports.append(_report(sample, outputs, classes, with_values=not (save or classes)))
            else:
                with under_the_bar():
                    _print(sample, outputs, classes)
    if not finished and not status:
        raise acl.Error("found no photograph or .npy file")
    if reports:
        print_json(reports)
    return status


def _about(sample: Sample, error: Exception) -> str:
    message = explain(error)
    return message if message.startswith(tuple(map(str, sample.paths))) else f"{sample}: {message}"


def _with_progress(samples: list[Sample]) -> tuple[Iterable[Sample], Callable[[], Any]]:
    from tqdm import tqdm

    return tqdm(samples, unit="file", leave=False, disable=None), tqdm.external_write_mode


def _classes(sample: Sample, outputs: Outputs, labels: list[str] | None, options: argparse.Namespace) -> list[Any]:
    scores, are_asked_for = class_scores(outputs), labels is not None or options.top
    if scores is None and are_asked_for:
        shapes = ", ".join(f"{output.dtype} {list(output.shape)}" for output in outputs.values())
        raise acl.Error(f"--labels and --top need an output with a float score per class, but the model gives {shapes}")
    if scores is None or not (are_asked_for or sample.is_photograph):
        return []
    if labels is not None and len(labels) != scores.shape[1]:
        raise acl.Error(f"{options.labels} has {len(labels)} names, but the model scores {scores.shape[1]} classes")
    return best_classes(scores, options.top or 5, labels)


def _report(sample: Sample, outputs: Outputs, classes: list[Any], with_values: bool) -> dict[str, Any]:
    described = {
        name: {"dtype": output.dtype.name, "shape": output.shape}
        | (
            {"values": np.where(np.isfinite(output), output.astype(object), np.array(None)).tolist()}
            if with_values
            else {}
        )
        for name, output in outputs.items()
    }
    return {"input": str(sample), "outputs": described} | ({"classes": classes} if classes else {})


def _print(sample: Sample, outputs: Outputs, classes: list[Any]) -> None:
    for row, best in enumerate(classes):
        print(f"{sample}[{row}]" if len(classes) > 1 else sample)
        print_table(((f"{each['probability']:.1%}", each["index"], each["label"] or "") for each in best), (0, 1), "  ")
    if not classes:
        print(sample)
        print_table(((name, x.dtype, list(x.shape), _summary(x)) for name, x in outputs.items()), indent="  ")


def _summary(output: np.ndarray) -> str:
    if output.size <= 10:
        return " ".join(f"{each:.6g}" if isinstance(each, float) else str(each) for each in output.ravel().tolist())
    with np.errstate(all="ignore"):
        return f"min {output.min():.6g}  mean {output.mean(dtype='float64'):.6g}  max {output.max():.6g}"
