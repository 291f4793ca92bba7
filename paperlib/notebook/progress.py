"""A progress bar under any cell that runs for more than a moment.

The bar's output starts and ends with no content, and is filled only by updates. nbval does not read updates, and a
saved notebook keeps only the last, so neither a test nor the HTML paper sees it.
"""

import logging
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from threading import Event, Thread

from IPython import get_ipython
from IPython.display import display

QUIET_SECONDS = 2


@dataclass
class CellWatcher:
    """Draws the bar from a thread, so that it also moves during one long call, such as a first compilation."""

    steps: tuple[int, int] | None = None  # done and in all, while a loop counts them
    finished: Event = field(default_factory=Event)
    thread: Thread | None = None
    notice: str = ""  # that code is being compiled

    def begin(self, _: object) -> None:
        self.steps, self.finished, self.notice = None, Event(), ""
        self.thread = Thread(target=self._draw, args=[time.monotonic()], daemon=True)
        self.thread.start()

    def end(self, _: object) -> None:
        self.finished.set()
        if self.thread:
            self.thread.join()

    def take_notice(self, record: logging.LogRecord) -> bool:
        """A filter that moves a message from the log to the bar. In a cell's output it would stay, and be compared."""
        self.notice = record.getMessage()
        if terminal := os.environ.get("PAPERLIB_TERMINAL"):  # of the command that is running this notebook
            with suppress(OSError), open(terminal, "a") as file:
                print(self.notice, file=file)
        return False

    def _draw(self, began: float) -> None:
        if self.finished.wait(QUIET_SECONDS):
            return
        bar = display({}, raw=True, display_id=True)
        while not self.finished.wait(0.5):
            count = '<progress value="{0}" max="{1}"></progress> {0} of {1} done,'
            state = count.format(*steps) if (steps := self.steps) else "<progress></progress>"
            bar.update({"text/html": f"{state} {time.monotonic() - began:.0f} s<br>{self.notice}"}, raw=True)
        bar.update({}, raw=True)


@cache
def watch_cells() -> CellWatcher:
    """The kernel's one watcher, which follows every cell after the first call."""
    watcher = CellWatcher()
    if hasattr(shell := get_ipython(), "kernel"):
        shell.events.register("pre_run_cell", watcher.begin)
        shell.events.register("post_run_cell", watcher.end)
        logging.getLogger("paperlib.compiled").addFilter(watcher.take_notice)
    return watcher
