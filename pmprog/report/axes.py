"""What every plot shares: colours, labels made of the user's text, and grids of axes."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator

from pmprog.data.outcomes import Outcome
from pmprog.errors import InputError
from pmprog.model.spec import Spec

# Okabe and Ito's palette, which survives every common kind of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#777777")
BLUE, ORANGE, *_, BLACK, GREY = COLOURS
PANEL = 3.8, 2.8  # inches
ROW = 0.36  # inches for each row of an interval plot

type Names = str | Sequence[str] | None
type Panels = Axes | Sequence[Axes] | np.ndarray | None


def colour(i: int) -> str:
    return COLOURS[i % len(COLOURS)]


def shorten(text: str, width: int) -> str:
    """A longer text loses its middle, since names often differ only at the end."""
    return text if len(text) <= width else f"{text[: (width - 1) // 2]}…{text[-(width // 2) :]}"


def wrap(text: object, width: int = 30) -> str:
    """At most two lines."""
    plain = "".join(c if c.isprintable() else " " for c in str(text))
    if len(lines := textwrap.wrap(plain, width)) > 2:
        short = shorten(plain, 2 * width - 1)
        lines = [short[:width], short[width:]]
    return "\n".join(lines)


def label(ax: Axes, x: str, y: str = "", title: str = "") -> None:
    ax.set_xlabel(wrap(x, 42), parse_math=False)
    ax.set_ylabel(wrap(y), parse_math=False)
    ax.set_title(wrap(title), parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)


def label_feature(ax: Axes, outcome: Outcome, x: str) -> None:
    scale = f"{'higher' if outcome.span > 0 else 'lower'} is worse"
    label(ax, x, f"{outcome.unit or 'Value'} ({scale})", outcome.title)


def legend(ax: Axes, rising: bool | None = None) -> None:
    """In the corner that a rising or a falling curve leaves empty, or else wherever is free."""
    place: Any = {True: "upper left", False: "lower left", None: "best"}[rising]
    drawn = ax.legend(
        loc=place, fontsize="small", edgecolor="none", handlelength=1.4, labelspacing=0.25
    )
    for text in drawn.get_texts():
        text.set_parse_math(False)


def mark_threshold(ax: Axes, outcome: Outcome) -> None:
    if outcome.abnormal is not None:
        ax.axhline(outcome.abnormal, color=ORANGE, lw=1, ls="--")


def band(
    ax: Axes,
    x: Any,
    found: Mapping[str, Any] | Any,
    tint: str,
    name: str | None,
    alpha: float = 0.25,
) -> None:
    """Shade from `found["lower"]` to `found["upper"]`."""
    ax.fill_between(x, found["lower"], found["upper"], color=tint, alpha=alpha, lw=0, label=name)


def intervals(ax: Axes, names: Iterable[str], found: Any, hollow: Any = False) -> None:
    """One named row for each `median`, `lower` and `upper` in `found`, the first on top."""
    median = np.asarray(found["median"])
    rows, hollow = np.arange(len(median)), np.broadcast_to(hollow, len(median))
    ax.hlines(rows, found["lower"], found["upper"], color=BLUE, lw=2)
    for chosen, face in ((~hollow, BLUE), (hollow, "white")):
        ax.plot(median[chosen], rows[chosen], "o", color=BLUE, mfc=face)
    ax.set_yticks(rows, [wrap(name) for name in names], parse_math=False)
    ax.set_ylim(len(rows) - 0.4, -0.6)


def ratio_ticks(axis: Any) -> None:
    """Plain numbers on a log axis of ratios."""
    low, high = axis.get_view_interval()
    ticks: Any = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
    if high / low > 4:
        base = 2.0 if high / low < 200 else 10.0
        ticks = base ** np.arange(-10, 11)
    axis.set_major_locator(FixedLocator([t for t in ticks if low <= t <= high]))
    axis.set_major_formatter("{x:.4g}")
    axis.set_minor_locator(NullLocator())


def chosen_features(spec: Spec, features: Names) -> list[int]:
    names = [features] if isinstance(features, str) else features
    return [spec.position(name) for name in (spec.names if names is None else names)]


def panels(ax: Panels, n: int, size: tuple[float, float] = PANEL) -> np.ndarray:
    """The `n` axes given, or else `n` in a new pyplot figure."""
    if n == 0:
        raise InputError("There is nothing to plot: the list of names is empty.")
    if ax is not None:
        given = np.ravel(np.array(ax, dtype=object))
        if len(given) < n or not all(isinstance(one, Axes) for one in given):
            raise InputError(f"ax must hold {n} matplotlib axes, one for each panel; got {ax!r}.")
        return given[:n]
    import matplotlib.pyplot as plt

    rows = math.ceil(n / 4)
    columns = math.ceil(n / rows)
    inches = max(size[0] * columns, 5), max(size[1] * rows, 3.4 * (size == PANEL))
    figure = plt.figure(figsize=inches, layout="constrained")
    return np.array([figure.add_subplot(rows, columns, i + 1) for i in range(n)])


def unpack(axes: np.ndarray) -> Any:
    """The axes themselves for one panel, as `pyplot.subplots` does."""
    return axes[0] if len(axes) == 1 else axes
