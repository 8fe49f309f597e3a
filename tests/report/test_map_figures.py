import logging
import warnings
from itertools import pairwise

import matplotlib
import numpy as np
import pandas as pd
import pytest
from affine import Affine
from support import make_grid

from lucflow.core.colors import choose_default_color
from lucflow.legend import Legend
from lucflow.report.driver_text import describe_responses
from lucflow.report.map_layers import build_probability_layer
from lucflow.report.plotting import STYLE
from lucflow.report.print_maps import ObservedMap, list_font_families, plot_print_map


def test_a_probability_is_binned_before_it_is_rounded():
    probabilities = np.float32([[0.004, 0.009, 0.019, 0.185, 0.215, 0.49, 0.51, 0.985, 1]])
    layer = build_probability_layer("", probabilities, probabilities >= 0)
    band_by_color = {color: label for label, color in layer.legend}
    readings = [layer.palette[index] for index in layer.indices[0]]
    assert [
        f"{label} in {band_by_color[color]}".replace(" %", "") for label, color in readings
    ] == [
        "under 1 in 0–1",
        "under 1 in 0–1",
        "2 in 1–2",
        "20 in 10–20",
        "20 in 20–35",
        "50 in 35–50",
        "50 in 50–75",
        "99 in 75–100",
        "over 99 in 75–100",
    ]


def test_a_narrow_print_map_has_separate_labels_and_names_new_cells_and_nodata():
    origin = np.zeros((400, 70), np.uint8)
    origin[5, 5] = 255
    land_use = origin.copy()
    land_use[100:110] = 1
    grid = make_grid(origin.shape, Affine(0.00027, 0, -74.3131, 0, -0.00027, -8), "EPSG:4326")
    legend = Legend().with_classes([1, 2], {1: "vegetation", 2: "built"})
    with matplotlib.rc_context(STYLE):
        figure = plot_print_map("", land_use, grid, legend, ObservedMap(2010, origin), None)
        figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels == ["vegetation", "built, new since 2010", "no data"]


def test_a_font_is_found_for_any_installed_script_and_a_missing_one_is_named(caplog):
    assert list_font_families("forêt") == ["DejaVu Sans"]
    with caplog.at_level(logging.WARNING):
        list_font_families("\U0010fffd")
    assert "no installed font has" in caplog.text
    caplog.clear()
    families = list_font_families("森林")
    if caplog.text:
        pytest.skip("no CJK font is installed")
    with matplotlib.rc_context({"font.family": families}):
        figure = matplotlib.figure.Figure()
        figure.suptitle("森林")
        with warnings.catch_warnings(action="error"):
            figure.draw_without_rendering()


@pytest.mark.parametrize(("name", "is_green"), [("Vegetation", True), ("deforested", False)])
def test_plant_cover_is_green_by_default(name, is_green):
    red, green, blue = bytes.fromhex(choose_default_color(name, [])[1:])
    assert (green > max(red, blue)) == is_green


@pytest.mark.parametrize("name", ["not built", "Non-urban", "undeveloped", "no_forest"])
def test_a_negated_name_does_not_get_the_colour_of_what_it_negates(name):
    assert choose_default_color(name, []) == choose_default_color("other", [])


def test_response_curves_are_put_in_words():
    rows = pd.DataFrame(
        {
            "driver": np.repeat(["roads", "slope", "rain"], 3),
            "value": [10, 500, 900] * 3,
            "odds_factor": [3, 1, 0.5, 0.8, 1.6, 1, 1, 1.1, 1.2],
        }
    )
    settings = {
        name: {"categorical": False, "distance_to": name == "roads"} for name in rows["driver"]
    }
    text = describe_responses(rows, settings)
    assert (
        text.startswith("is likeliest near roads (6.0 times") and "slope is about 500 (2.0" in text
    )
    assert describe_responses(rows[6:], settings) == "depends little on any driver"
