"""`acl run`."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import acl
from acl.cli.classes import best_classes, likeliest_scores, look_like_scores, score_rows
from acl.cli.labels import Labels
from acl.cli.printing import complain, explain, print_json, print_table, printable, stop_printing
from acl.cli.samples import Sample, Stray, find_samples
from acl.cli.saving import archive

Outputs = dict[str, np.ndarray]


def main(options: argparse.Namespace) -> int:
    """A file that fails doesn't stop the others, but makes the status 1."""
    labels = Labels(options.labels) if options.labels else None
    model = acl.load(options.model)
    samples = find_samples(model, options.inputs)
    are_several = len(samples) > 1 or samples[0].is_from_folder
    reports, status, finished = [], 0, 0
    with archive(options.output, options.force) if options.output else contextlib.nullcontext() as save:
        progress, under_the_bar = _with_progress(samples) if are_several else (samples, contextlib.nullcontext)
        for sample in progress:
            try:
                outputs = sample.run(model, sample.read(model, options), options)
                classes = _classes(sample, outputs, labels, options)
            except (acl.Error, OSError, MemoryError) as error:
                with under_the_bar():
                    complain(f"skipped {sample}" if isinstance(error, Stray) else _about(sample, error))
                status |= not isinstance(error, Stray)
                continue
            finished += 1
            if save:
                save({f"{sample}/{name}": output for name, output in outputs.items()} if are_several else outputs)
            if options.json:
                reports.append(_report(sample, outputs, classes, with_values=not (save or classes)))
                continue
            try:
                with under_the_bar():
                    _print(sample, outputs, classes)
            except OSError as error:
                if not save:
                    raise
                stop_printing()  # The archive is still wanted.
                if not isinstance(error, BrokenPipeError):
                    complain(f"standard output: {explain(error)}")
                    status = 1
    if options.json:
        print_json(reports)
    if not finished and not status:
        raise acl.Error("found no photograph or .npy file")
    return status


def _about(sample: Sample, error: Exception) -> str:
    message = explain(error)
    return message if message.startswith(tuple(map(str, sample.paths))) else f"{sample}: {message}"


def _with_progress(samples: list[Sample]) -> tuple[Iterable[Sample], Callable[[], Any]]:
    from tqdm import tqdm

    return tqdm(samples, unit="file", leave=False, disable=None), tqdm.external_write_mode


def _classes(sample: Sample, outputs: Outputs, labels: Labels | None, options: argparse.Namespace) -> list[Any]:
    rows = score_rows(outputs)
    if not (labels or options.top):
        is_classifier = len(rows) == len(outputs) == 1 and look_like_scores(*next(iter(rows.items())))
        if not (sample.is_photograph and is_classifier):
            return []
    elif not rows:
        shapes = ", ".join(f"{output.dtype} {list(output.shape)}" for output in outputs.values())
        raise acl.Error(f"--labels and --top need an output with a float score per class, but the model gives {shapes}")
    scores = likeliest_scores(rows, len(labels.names) if labels else None)
    return best_classes(scores, options.top or 5, labels.of(scores.shape[1]) if labels else None)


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
        print(printable(f"{sample}[{row}]" if len(classes) > 1 else sample))
        print_table(((f"{each['probability']:.1%}", each["index"], each["label"] or "") for each in best), (0, 1), "  ")
    if not classes:
        print(printable(sample))
        print_table(((name, x.dtype, list(x.shape), _summary(x)) for name, x in outputs.items()), indent="  ")


def _summary(output: np.ndarray) -> str:
    if output.size <= 10:
        return " ".join(f"{each:.6g}" if isinstance(each, float) else str(each) for each in output.ravel().tolist())
    with np.errstate(all="ignore"):
        return f"min {output.min():.6g}  mean {output.mean(dtype='float64'):.6g}  max {output.max():.6g}"
