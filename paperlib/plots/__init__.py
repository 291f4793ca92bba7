"""Figures of tidy rows and of two-column models. Each draws whichever methods it is given, and none fits a model."""

from paperlib.plots.charts import dots, lines, trade_off
from paperlib.plots.maps import decision_regions

__all__ = ["decision_regions", "dots", "lines", "trade_off"]
