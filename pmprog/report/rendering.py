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
from pmprog.report.axes import PANEL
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
_RIGHT, _BOTTOM = 0.15, 0.56  # inches


class Frame(NamedTuple):
    """A figure's size and margins in inches. Automatic layout would draw everything twice."""

    width: float = PANEL[0]
    height: float = PANEL[1]
    left: float = 0.68
    top: float = 0.42

    def axes(self) -> Axes:
        width, height = self.width - self.left - _RIGHT, self.height - self.top - _BOTTOM
        ax = Figure((self.width, self.height)).add_axes(
            (
                self.left / self.width,
                _BOTTOM / self.height,
                width / self.width,
                height / self.height,
            )
        )
        ax.xaxis.set_label_coords(0.5, -0.25 / height)
        ax.yaxis.set_label_coords((0.16 - self.left) / width, 0.5)
        ax.locator_params(nbins=5)
        return ax


class Image(NamedTuple):
    alt: str
    source: str


@contextmanager
def _style() -> Iterator[None]:
    """The same look whatever the user's matplotlib settings."""
    defaults = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        # The browser sets the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def _image(ax: Axes) -> Image:
    content, figure = io.BytesIO(), ax.get_figure(root=True)
    FigureCanvasSVG(figure).print_svg(content, metadata={"Date": None})
    alt = " ".join(": ".join(filter(None, [ax.get_title(), ax.get_xlabel()])).split())
    return Image(alt, "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode())


def draw(plot: Callable[..., Any], frames: Sequence[Frame]) -> list[Image]:
    """Call `plot(ax=...)` with a figure for each panel, so that a page can arrange them freely."""
    with _style():
        panels = [frame.axes() for frame in frames]
        plot(ax=panels)
        return [_image(ax) for ax in panels]


def write_page(path: PathLike, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pmprog.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    write_text(path, environment.get_template(template).render(version=__version__, **values))
