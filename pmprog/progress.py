"""A progress bar on standard error, for the steps that a user waits on."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

type Advance = Callable[[float], None]
type Step = Callable[[str], Advance]
"""Begins a named step, and returns the function that reports the fraction done."""
_LONG = 5.0  # seconds


def _announcer(say: Callable[[str], None]) -> Advance:
    """For a step that begins now and turns out long: say once how much longer it will take."""
    start, said = time.monotonic(), False

    def advance(fraction: float) -> None:
        nonlocal said
        elapsed = time.monotonic() - start
        if not said and elapsed > _LONG and 0 < fraction < 0.5:
            say(f"  about {elapsed * (1 - fraction) / fraction:,.0f} s more for this step")
            said = True

    return advance


def silent(name: str) -> Advance:
    return lambda fraction: None


@contextmanager
def progress(show: bool = True) -> Iterator[Step]:
    """Yield a `Step`. Where standard error is not a terminal, each step prints one line,
    and a long one adds the time that it is expected to take."""
    if not show:
        yield silent
        return
    from rich import progress as rich
    from rich.console import Console

    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    columns = rich.TextColumn("{task.description}"), rich.BarColumn(), rich.TimeElapsedColumn()
    remaining = rich.TextColumn("left"), rich.TimeRemainingColumn()
    bar = rich.Progress(
        *columns,
        *remaining,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not live,
    )

    def step(name: str) -> Advance:
        for old in bar.task_ids:
            bar.remove_task(old)
        task = bar.add_task(name, total=None)
        if not live:
            console.print(name, markup=False, highlight=False)
            return _announcer(lambda text: console.print(text, highlight=False))
        return lambda fraction: bar.update(task, total=1, completed=fraction)

    with bar:
        yield step
