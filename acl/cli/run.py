"""`acl run`."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import acl
from acl.cli.boxes import detections
from acl.cli.classes import best_classes, likeliest_scores, look_like_scores, score_rows
from acl.cli.framing import Framing
from acl.cli.labels import Labels
from acl.cli.models import Loaded
from acl.cli.printing import complain, explain, print_json, print_table, printable, stop_printing
from acl.cli.samples import Sample, Stray, find_samples
from acl.cli.saving import archive
from acl.formats.source import rereadable

Outputs = dict[str, np.ndarray]


def main(options: argparse.Namespace) -> int:
    """A file that fails doesn't stop the others, but makes the status 1."""
    labels = Labels(options.labels) if options.labels else None
    file = rereadable(options.model)
    loaded = Loaded(acl.load(file, device=options.device), file)
    samples = find_samples(loaded.model, options.inputs)
    are_several = len(samples) > 1 or samples[0].is_from_folder
    draw = _painter(loaded, samples, are_several, options) if options.draw else None
    reports, status, finished = [], 0, 0
    with archive(options.output, options.force) if options.output else contextlib.nullcontext() as save:
        progress, under_the_bar = _with_progress(samples) if are_several else (samples, contextlib.nullcontext)
        for sample in progress:
            try:
                inputs, framing = sample.read(loaded, options)
                outputs = sample.run(loaded.model, inputs, options)
                found = _findings(loaded, outputs, framing, labels, options)
                if draw and framing:
                    draw(sample, framing.photograph, found["boxes"])
            except (acl.Error, OSError, MemoryError) as error:
                with under_the_bar():
                    complain(f"skipped {sample}" if isinstance(error, Stray) else _about(sample, error))
                status |= not isinstance(error, Stray)
                continue
            finished += 1
            if save:
                save({f"{sample}/{name}": output for name, output in outputs.items()} if are_several else outputs)
            if options.json:
                reports.append(_report(sample, outputs, with_values=not (save or found)) | found)
                continue
            try:
                with under_the_bar():
                    _print(sample, outputs, found)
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


def _painter(
    loaded: Loaded, samples: list[Sample], are_several: bool, options: argparse.Namespace
) -> Callable[[Sample, np.ndarray, list[Any]], None]:
    from acl.cli import drawing  # Arrays don't need Pillow.

    photographs = [sample.paths[0] for sample in samples if sample.is_photograph]
    if not (loaded.detector and photographs):
        raise acl.Error("--draw needs a photograph, and a detector whose file says which outputs are its boxes")
    paths = drawing.picture_paths(options.draw, photographs, are_several)

    def draw(sample: Sample, pixels: np.ndarray, boxes: list[Any]) -> None:
        if are_several:
            paths[sample.paths[0]].parent.mkdir(parents=True, exist_ok=True)
        drawing.draw(pixels, boxes, paths[sample.paths[0]], options.force)

    return draw


def _findings(
    loaded: Loaded, outputs: Outputs, framing: Framing | None, labels: Labels | None, options: argparse.Namespace
) -> dict[str, list[Any]]:
    """The "boxes" or the "classes" that the outputs stand for, if they stand for either."""
    outputs, own = loaded.real(outputs), loaded.model.labels or ()
    if loaded.detector:
        names = labels.of(loaded.detector.class_count) if labels else own
        return {"boxes": detections(loaded.detector, outputs, framing, options.threshold, names)[: options.top]}
    rows = score_rows(outputs)
    if not (labels or options.top):
        if not len(rows) == len(outputs) == 1:
            return {}
        ((name, scores),) = rows.items()
        if scores.shape[1] != len(own) and not (framing and look_like_scores(name, scores)):
            return {}
    elif not rows:
        shapes = ", ".join(f"{output.dtype} {list(output.shape)}" for output in outputs.values())
        raise acl.Error(f"--labels and --top need an output with a float score per class, but the model gives {shapes}")
    scores = likeliest_scores(rows, len(labels.names if labels else own))
    names = labels.of(scores.shape[1]) if labels else own if len(own) == scores.shape[1] else ()
    return {"classes": best_classes(scores, options.top or 5, names)}


def _report(sample: Sample, outputs: Outputs, with_values: bool) -> dict[str, Any]:
    described = {
        name: {"dtype": output.dtype.name, "shape": output.shape}
        | (
            {"values": np.where(np.isfinite(output), output.astype(object), np.array(None)).tolist()}
            if with_values
            else {}
        )
        for name, output in outputs.items()
    }
    return {"input": str(sample), "outputs": described}


def _print(sample: Sample, outputs: Outputs, found: dict[str, list[Any]]) -> None:
    for row, best in enumerate(classes := found.get("classes", [])):
        print(printable(f"{sample}[{row}]" if len(classes) > 1 else sample))
        print_table(((f"{each['probability']:.1%}", each["index"], each["label"] or "") for each in best), (0, 1), "  ")
    if not classes:
        print(printable(sample))
    if "boxes" in found:
        digits = 0 if sample.is_photograph else 3
        rows = [
            (f"{each['score']:.1%}", each["index"], each["label"] or "", *(f"{x:.{digits}f}" for x in each["box"]))
            for each in found["boxes"]
        ]
        print_table(rows or [("no boxes",)], (0, 1, 3, 4, 5, 6), "  ")
    if not found:
        print_table(((name, x.dtype, list(x.shape), _summary(x)) for name, x in outputs.items()), indent="  ")


def _summary(output: np.ndarray) -> str:
    if output.size <= 10:
        return " ".join(f"{each:.6g}" if isinstance(each, float) else str(each) for each in output.ravel().tolist())
    with np.errstate(all="ignore"):
        return f"min {output.min():.6g}  mean {output.mean(dtype='float64'):.6g}  max {output.max():.6g}"
