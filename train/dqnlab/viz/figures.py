"""The look that all of dqnlab's pictures share. It needs no screen, and leaves pyplot alone."""

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from PIL import Image

BLUE, ORANGE, GREEN, GREY = "#1f63c6", "#e07b1a", "#2a9048", "#8a8f99"


def figure(width: float = 6.4, height: float = 4.0, **options: Any) -> Figure:
    made = Figure((width, height), dpi=130, **options)
    FigureCanvasAgg(made)
    return made


def style(axes: Axes, title: str, x: str, y: str) -> Axes:
    axes.set_title(title, loc="left", fontsize=11, parse_math=False, y=1.01)
    axes.set_xlabel(x, parse_math=False)
    axes.set_ylabel(y, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e8ec")
    axes.set_axisbelow(True)
    if "steps" in x:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return axes


def chart(title: str, x: str, y: str) -> Axes:
    # Fixed margins: a layout engine would draw everything twice.
    return style(figure().add_axes((0.125, 0.13, 0.845, 0.78)), title, x, y)


def image(drawn: Any) -> Image.Image:
    drawn.canvas.draw()
    return Image.fromarray(np.asarray(drawn.canvas.buffer_rgba())).convert("RGB")


def png(drawn: Any) -> bytes:
    image(drawn).save(content := io.BytesIO(), "png", compress_level=1)
    return content.getvalue()


def encoded(drawn: Any, form: str) -> bytes:
    """As "png", "pdf" or "svg". The same figure gives the same bytes, and its text can be selected and edited."""
    if form == "png":
        return png(drawn)
    with matplotlib.rc_context({"svg.hashsalt": "dqnlab", "svg.fonttype": "none", "pdf.fonttype": 42}):
        undated = {"CreationDate" if form == "pdf" else "Date": None}
        drawn.savefig(content := io.BytesIO(), format=form, metadata=undated)
    return content.getvalue()


def colours(count: int) -> list[Any]:
    """No two are the same."""
    distinct = [BLUE, ORANGE, GREEN, "#c8324b", "#7d52b8", "#8c564b", "#d666b0", "#17a2b0"]
    return distinct[:count] if count <= len(distinct) else list(matplotlib.colormaps["turbo"](np.linspace(0, 1, count)))
