"""What keeps a cold start short, from starting Python to a model's first result."""

from __future__ import annotations

import gc


class collector_paused:
    """For work that makes many objects and frees few, as importing and planning do.

    The cyclic collector would walk them over and over, for a tenth of the time.
    """

    def __enter__(self) -> None:
        self._was_enabled = gc.isenabled()
        gc.disable()

    def __exit__(self, *_: object) -> None:
        if self._was_enabled:
            gc.enable()
