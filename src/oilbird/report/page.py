"""What every report shares: the template engine, and figures that embed themselves."""

from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oilbird import __version__
from oilbird.files import write_text

BLUE, ORANGE, GREEN, RED, GREY = "#1f66c1", "#e08a00", "#14935b", "#cc3333", "#777777"


def write_page(path: Path, template: str, **values: Any) -> None:
    """Templates extend base.html. Every value is escaped, so users' text stays text."""
    pages = Environment(loader=PackageLoader("oilbird.report"), autoescape=True, undefined=StrictUndefined)
    write_text(path, pages.get_template(template).render(version=__version__, **values))


def chart(height: float = 2.4, xlabel: str = "", ylabel: str = "") -> Axes:
    """Axes as wide as the page. The margins are fixed, as a layout engine doubles the time to draw."""
    axes = Figure(figsize=(10, height)).add_axes((0.075, 0.5 / height, 0.915, 1 - 0.6 / height))
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def embedded(figure: Any) -> str:
    """The `src` of an image. Takes a figure, or any of its axes."""
    buffer = BytesIO()
    figure.figure.savefig(buffer, format="png", dpi=130, pil_kwargs={"compress_level": 3})
    return "data:image/png;base64," + b64encode(buffer.getvalue()).decode()
