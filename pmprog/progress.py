"""A progress bar on standard error, for the steps that a user waits on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

type Advance = Callable[[float], None]
type Step = Callable[[str], Advance]
"""Begins a named step, and returns the function that reports the fraction done."""


def silent(name: str) -> Advance:
    return lambda fraction: None


@contextmanager
def progress(show: bool = True) -> Iterator[Step]:
    """Yield a `Step`. Where standard error is not a terminal, each step prints one line."""
    if not show:
        yield silent
        return
    from rich import progress as rich
    from rich.console import Console

    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    columns = rich.TextColumn("{task.description}"), rich.BarColumn(), rich.TimeElapsedColumn()
    bar = rich.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not live
    )

    def step(name: str) -> Advance:
        for old in bar.task_ids:
            bar.remove_task(old)
        task = bar.add_task(name, total=None)
        if not live:
            console.print(name, markup=False, highlight=False)
        return lambda fraction: bar.update(task, total=1, completed=fraction)

    with bar:
        yield step
