"""Figures as embedded images, and templates as files. Nothing here uses pyplot."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from pmprog import __version__
from pmprog.resources import fork_safe_lock
from pmprog.results.files import PathLike, write_text

_STYLE = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "pmprog",
}
_PAGE, _RIGHT, _BOTTOM = 10.0, 0.15, 0.62  # inches
_DRAWING = fork_safe_lock()  # matplotlib's settings and fonts are the whole process's


class Frame(NamedTuple):
    """A figure's place on the page, in inches. Automatic layout would draw everything twice."""

    columns: int = 3
    """How many fit side by side."""
    height: float = 2.6
    left: float = 0.68
    top: float = 0.42

    def axes(self) -> Axes:
        across, up = _PAGE / self.columns, self.height
        width, height = across - self.left - _RIGHT, up - self.top - _BOTTOM
        box = self.left / across, _BOTTOM / up, width / across, height / up
        ax = Figure((across, up)).add_axes(box)
        ax.xaxis.set_label_coords(0.5, -0.25 / height)
        ax.yaxis.set_label_coords((0.16 - self.left) / width, 0.5)
        ax.locator_params(nbins=5)
        return ax


def grid(n: int, height: float = 2.6) -> list[Frame]:
    """Frames for `n` features, two abreast where that fills the rows better than three."""
    return [Frame(2 if n in (1, 2, 4) else 3, height)] * n


class Image(NamedTuple):
    columns: int
    alt: str
    source: str


@contextmanager
def _style() -> Iterator[None]:
    """The same look whatever the user's matplotlib settings."""
    defaults: Any = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    with _DRAWING, matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        # The browser sets the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def _image(ax: Axes, frame: Frame) -> Image:
    content, figure = io.BytesIO(), ax.get_figure(root=True)
    FigureCanvasSVG(figure).print_svg(content, metadata={"Date": None})
    alt = " ".join(": ".join(filter(None, [ax.get_title(), ax.get_xlabel()])).split())
    return Image(
        frame.columns,
        alt,
        "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode(),
    )


def draw(plot: Callable[..., Any], frames: Sequence[Frame]) -> list[Image]:
    """Call `plot(ax=...)` with a figure for each panel, so that a page can arrange them freely."""
    with _style():
        panels = [frame.axes() for frame in frames]
        plot(ax=panels)
        return list(map(_image, panels, frames, strict=True))


def write_page(path: PathLike, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pmprog.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    write_text(path, environment.get_template(template).render(version=__version__, **values))
