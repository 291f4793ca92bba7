import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.colors import to_hex

from paperlib import plots
from paperlib.experiments import Interval

ODD = "$x^$"  # Matplotlib fails on this if it reads it as mathematics


def drawn(figure):
    figure.draw_without_rendering()
    plt.close(figure)
    return {ax.get_title(): {line.get_label(): line.get_xydata().tolist() for line in ax.lines} for ax in figure.axes}


def test_lines_are_means_and_a_rival_stands_in_every_panel():
    rows = pd.DataFrame({"x": 1, "y": [1, 3, 5, 7], "line": [ODD, ODD, ODD, "rival"], "panel": ["a", "a", ODD, "all"]})
    found = drawn(plots.lines(rows, "x", {"y": "y"}, xlabel="x", series="line", panel="panel", everywhere=["all"]))
    assert found == {"a": {ODD: [[1, 2]], "rival": [[1, 7]]}, ODD: {ODD: [[1, 5]], "rival": [[1, 7]]}}


def test_each_dot_stands_in_its_own_band_with_its_interval():
    rows = pd.DataFrame({"gain": [Interval(2, 1, 4), Interval(5, 5, 6)], "model": ["a", ODD], "mark": ODD})
    figure = plots.dots(rows, "gain", "model", xlabel="gain", series="mark")
    assert drawn(figure)[""][ODD] == [[2, 0], [5, 1]]
    assert [line[:, 0].tolist() for line in figure.axes[0].collections[0].get_segments()] == [[1, 4], [5, 6]]


def test_a_line_of_intervals_has_a_band():
    rows = pd.DataFrame({"x": [1, 2], "y": [Interval(2, 1, 4), Interval(5, 3, 6)], "line": "a"})
    figure = plots.lines(rows, "x", {"y": "y"}, xlabel="x", series="line")
    assert drawn(figure)[""]["a"] == [[1, 2], [2, 5]]
    corners = figure.axes[0].collections[0].get_paths()[0].vertices
    assert set(map(tuple, corners)) == {(1, 1), (1, 4), (2, 3), (2, 6)}


def test_no_two_of_the_leaderboard_s_methods_share_a_colour():
    points = pd.DataFrame({"clean": range(14), "robust": range(14)}, [f"method {k}" for k in range(14)])
    figure = plots.trade_off(points, points[:2].set_axis([0, 1]).rename_axis("weight"))
    assert len({to_hex(line.get_color()) for line in figure.axes[0].lines}) == 15 and drawn(figure)
