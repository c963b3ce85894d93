"""Runs acl's operators and a model over a Dask array of video frames, on a dask.distributed cluster.

The frames are made up: a bright square crosses a noisy scene in every third one. Operators find how much each frame
differs from the background, and a small network says in which quarter of it the change lies.
"""

from __future__ import annotations

import argparse
import os

import dask
import dask.array as da
import numpy as np
from dask.distributed import Client, Worker, WorkerPlugin

import acl
from acl.graph import Graph, Model

HEIGHT, WIDTH, SQUARE = 240, 320, 48
QUARTERS = "top left", "top right", "bottom left", "bottom right"


class OneThreadPerTask(WorkerPlugin):
    """Dask already gives each core a task, and acl releases the GIL, so more threads would only compete.

    A plugin also reaches the workers that restart or join later.
    """

    def setup(self, worker: Worker) -> None:
        self.previous = acl.get_num_threads()
        acl.set_num_threads(1)

    def teardown(self, worker: Worker) -> None:
        acl.set_num_threads(self.previous)


def made_up_frames(numbers: np.ndarray) -> np.ndarray:
    """Stands for decoding a piece of video on the worker that will use it."""
    frames = np.stack(
        [np.random.default_rng(number).integers(50, 70, (HEIGHT, WIDTH, 1), "uint8") for number in numbers]
    )
    for frame, number in zip(frames, numbers, strict=True):
        if number % 3 == 0:
            row, column = divmod(number // 3 % 4, 2)
            frame[row * HEIGHT // 2 + 30 :, column * WIDTH // 2 + 50 :][:SQUARE, :SQUARE] = 220
    return frames


def changes(frames: np.ndarray, background: np.ndarray) -> np.ndarray:
    """By how many levels each cell of 8 by 8 pixels differs."""
    return acl.avg_pool2d(acl.absdiff(frames, background), 8)


def locator() -> Model:
    """Smooths the changes, and scores each quarter by its largest."""
    graph = Graph()
    x = graph.input("changes", (None, HEIGHT // 8, WIDTH // 8, 1), "float32")
    x = graph.conv2d(x, np.full((1, 3, 3, 1), 1 / 9, "float32"), padding=1)
    graph.output("scores", graph.flatten(graph.max_pool2d(x, (HEIGHT // 16, WIDTH // 16))))
    return graph.build()


def scores_of(cells: np.ndarray, model: Model) -> np.ndarray:
    return model.run(acl.cast(cells, "float32"))["scores"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scheduler", nargs="?", help="its address; by default, a cluster is started on this machine")
    parser.add_argument("--frames", type=int, default=600)
    options = parser.parse_args()
    if options.frames < 1:
        parser.error("--frames must be at least 1")
    cpus = acl.get_num_threads()
    local = {"n_workers": min(2, cpus), "threads_per_worker": max(1, cpus // 2), "dashboard_address": None}

    with Client(options.scheduler) if options.scheduler else Client(**local) as client:
        client.register_plugin(OneThreadPerTask(), name=(plugin := f"acl-threads-{os.getpid()}"))
        numbers = da.arange(options.frames, chunks=50)
        frames = numbers.map_blocks(
            made_up_frames, chunks=(*numbers.chunks, HEIGHT, WIDTH, 1), new_axis=(1, 2, 3), dtype="uint8"
        )
        background = np.full((HEIGHT, WIDTH, 1), 60, "uint8")
        cells = frames.map_blocks(
            changes, background=background, chunks=(*numbers.chunks, HEIGHT // 8, WIDTH // 8, 1), dtype="uint8"
        )
        model = dask.delayed(locator())  # A model pickles, and each worker's threads share one copy.
        scores = cells.map_blocks(
            scores_of, model, chunks=(*numbers.chunks, 4), drop_axis=(2, 3), meta=np.empty((0, 0), "float32")
        ).compute()
        threads = client.run(acl.get_num_threads)
        client.unregister_worker_plugin(plugin)

    print(f"{len(threads)} workers, with {max(threads.values())} acl thread per task")
    quarters = scores.argmax(1)[scores.max(1) > 50]
    print(f"{len(quarters)} of {options.frames} frames have movement")
    for index, name in enumerate(QUARTERS):
        print(f"{np.count_nonzero(quarters == index):6}  {name}")


if __name__ == "__main__":
    main()
