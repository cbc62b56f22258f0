"""What a user may choose about a figure of runs. It imports nothing slow, so that the flags can be checked at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from dqnlab.common.errors import InputError, unknown
from dqnlab.config.checks import to_number

FORMATS = ("png", "pdf", "svg")
CURVES = ("score", "return", "loss", "epsilon", "value")  # the columns of a run's history
POINTS = ("final", "steps", "seconds")  # one number for each run
PANELS = (*CURVES, "time", "solved", *POINTS)
BANDS = {
    "interval": "the 95% interval of the mean",
    "std": "one standard deviation",
    "range": "the lowest and highest run",
    "runs": "",
    "none": "",
}


@dataclass(frozen=True)
class FigureOptions:
    panels: Sequence[str] = ()  # empty for the figure's usual ones
    smooth: int = 1  # evaluations in a moving average
    band: str = "interval"
    title: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    size: Sequence[float] = ()  # in inches

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> "FigureOptions":
        for name in given.keys() - set(FIGURE_OPTIONS):
            raise unknown("figure option", name, FIGURE_OPTIONS)
        options = cls(**given)
        words = [options.panels] if isinstance(options.panels, str) else options.panels
        panels = tuple(dict.fromkeys(panel for word in words for panel in str(word).replace(",", " ").split()))
        for panel in set(panels) - set(PANELS):
            raise unknown("panel", panel, PANELS)
        if options.band not in BANDS:
            raise unknown("band", str(options.band), BANDS)
        if not isinstance(options.size, Sequence) or len(options.size) not in (0, 2):
            raise InputError("size needs a width and a height, in inches")
        size = tuple(to_number("size", side, float, 2, 40) for side in options.size)
        smooth = to_number("smooth", options.smooth, int, 1, 10**6)
        return cls(**{**given, "panels": panels, "size": size, "smooth": smooth})


FIGURE_OPTIONS = tuple(field.name for field in fields(FigureOptions))
