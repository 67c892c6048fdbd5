"""Progress on standard error: a bar on a terminal, and a line for each stage everywhere."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

Advance = Callable[[int, int], object]  # steps done, steps in all


class Reporter:
    def __init__(self, *, shown: bool) -> None:
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False, soft_wrap=True)

    def say(self, text: str) -> None:
        self._console.print(text)

    @contextmanager
    def stage(self, title: str) -> Iterator[Advance]:
        started = time.monotonic()
        if self._console.is_terminal:
            with Progress(console=self._console, transient=True, refresh_per_second=4) as bar:
                task = bar.add_task(title, total=None)
                yield lambda done, total: bar.update(task, completed=done, total=total)
        else:
            self.say(f"{title} ...")
            yield lambda done, total: None
        self.say(f"{title}: {time.monotonic() - started:.1f} s")
