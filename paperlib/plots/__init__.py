"""Figures of tidy rows and of two-column models. Each draws whichever methods it is given, and none fits a model."""

from paperlib.plots.charts import bars, dots, intervals, lines, trade_off
from paperlib.plots.diagram import protocol
from paperlib.plots.maps import decision_regions

__all__ = ["bars", "decision_regions", "dots", "intervals", "lines", "protocol", "trade_off"]
