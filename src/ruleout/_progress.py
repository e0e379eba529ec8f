"""The progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(title: str, total: float, show: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar on standard error. Only a terminal shows the bar."""
    if show:  # Predicting shows none, and starts sooner without rich.
        from rich.console import Console

        console = Console(stderr=True)
    if not (show and (console.is_terminal or console.is_jupyter)):
        yield lambda amount: None
        return
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(title), total=total)
        yield lambda amount: bar.advance(task, amount)
