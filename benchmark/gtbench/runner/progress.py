"""How far the work is: a bar on a terminal, and lines in a log."""

import sys
import threading
import time
from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from gtbench.runner.estimate import duration

SECONDS_BETWEEN_LINES = 25


class Meter:
    """The time left is the estimate of what is left, scaled by how the estimates have held so far."""

    def __init__(self, fits: int, seconds: float, workers: int, debugging: bool, deadline: float) -> None:
        self._deadline = deadline
        self._fits, self._seconds, self._workers, self._done, self._spent = fits, seconds, workers, 0, 0.0
        self._started, self._ended, console = time.monotonic(), threading.Event(), Console(stderr=True)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        # Either would write into a debugger's prompt.
        self._bar = Progress(*columns, console=console, disable=debugging or not console.is_terminal)
        self._logs, self._task = not console.is_terminal, self._bar.add_task(self.status, total=seconds)

    @property
    def status(self) -> str:
        weight = 0.02 * self._seconds + 1e-9  # of the estimates' own pace, so that the first fits do not swing it
        pace = (time.monotonic() - self._started + weight / self._workers) / (self._spent + weight)
        seconds = min(max(0, self._seconds - self._spent) * pace, self._deadline - time.monotonic())
        left = f", {duration(seconds)} left" if self._done < self._fits else ""
        return f"{min(self._done, self._fits)}/{self._fits} fits{left}"

    def advance(self, fits: int, seconds_a_fit: float) -> None:
        self._done, self._spent = self._done + fits, self._spent + fits * seconds_a_fit
        self._bar.update(self._task, completed=self._spent, description=self.status)

    def say(self, text: str = "") -> None:
        print(f"[{self.status}] {text}".strip(), file=sys.stderr, flush=True)

    def __enter__(self) -> Meter:
        self._bar.start()
        threading.Thread(target=self._log, daemon=True).start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._ended.set()
        self._bar.stop()

    def _log(self) -> None:
        while self._logs and not self._ended.wait(SECONDS_BETWEEN_LINES):
            self.say()
