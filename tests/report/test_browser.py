"""The report in a browser: mouse, keyboard and touch input, history navigation and printing."""

import base64
import io
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from browser import (
    PHONE_VIEWPORT,
    check_report_in,
    expand_details,
    open_report,
    start_playwright,
)
from PIL import Image
from pyproj import Transformer
from support import (
    CLASSES,
    MAPS,
    ORIGIN,
    UTM,
    read_raster,
    run_study,
    write_raster,
    write_study,
)

pytestmark = pytest.mark.slow

MAP_SIZE = 96  # cells along each side


@pytest.fixture(scope="module")
def results_directory(landscape_directory, tmp_path_factory):
    directory = shutil.copytree(landscape_directory, tmp_path_factory.mktemp("report") / "study")
    shifted_map = np.roll(read_raster(directory / "landuse_2010.tif"), shift=1, axis=0)
    write_raster(directory / "external.tif", shifted_map)
    scenarios = {
        "trend": {"years": [2020, 2030], "realisations": 1},
        "parks": {"years": [2030], "protect": "districts.gpkg", "realisations": 1},
    }
    drivers = {"elevation": {"raster": "elevation.tif"}, "roads": {"distance_to": "roads.gpkg"}}
    other_maps = {"=Rival": "external.tif"}
    write_raster(
        directory / "zones.tif", np.uint8(np.indices(shifted_map.shape)[0] // 32), nodata=0
    )
    regions = {"file": "zones.tif", "names": {1: "north", 2: "south"}}
    write_study(
        directory, scenarios=scenarios, drivers=drivers, other_maps=other_maps, regions=regions
    )
    (directory / "console.txt").write_text(run_study(directory))
    return directory / "results/study"


@pytest.fixture
def report_path(results_directory):
    return results_directory / "report.html"


@pytest.fixture(scope="module")
def get_browser():
    with start_playwright() as get_browser:
        yield get_browser


@pytest.fixture(params=["chromium", "firefox"])
def page(request, get_browser, report_path):
    viewport = {"width": 1280, "height": 800}
    with open_report(get_browser(request.param), report_path, viewport=viewport) as page:
        page.locator("#left .viewer").scroll_into_view_if_needed()
        yield page


@pytest.fixture
def chromium(get_browser):
    return get_browser("chromium")


def measure_image(page, side="left"):
    """Return the map image's left and top offsets within its viewer, and its width, in pixels."""
    image = page.locator(f"#{side} .viewer img").bounding_box()
    viewer = page.locator(f"#{side} .viewer").bounding_box()
    return np.array([image["x"] - viewer["x"], image["y"] - viewer["y"], image["width"]])


def measure_synchronised_images(page):
    """Wait for animations to end, assert that both maps show one view, and measure the left."""
    page.wait_for_timeout(600)
    assert measure_image(page) == pytest.approx(measure_image(page, "right"), abs=2)
    return measure_image(page)


def test_summary_states_the_projected_change_and_the_backtest_skill(
    chromium, results_directory, report_path
):
    text = check_report_in(chromium, report_path)
    tables = results_directory / "tables"
    observed = pd.read_csv(tables / "classes.csv").query("year == 2010").set_index("class")
    areas = pd.read_csv(tables / "areas.csv").query("scenario == 'trend' and year == 2030")
    growth = areas.set_index("class")["area_ha"]["built-up"] - observed["area_ha"]["built-up"]
    assert f"built-up grows by {growth:.0f} ha" in text
    assert re.search(r"change of 2000 to 2010, by 2030 [^.]* with a range .* As a test", text)
    assert "even where each is likelier to stay" in text and "the models rely on" in text
    scores = pd.read_csv(tables / "backtest.csv").iloc[0]
    precision = scores["hits"] / scores[["hits", "wrong_hits", "false_alarms"]].sum()
    assert f"30 m Mostly wrong {100 * precision:.0f} % of the cells" in text
    assert f"false alarm ({scores['false_alarms']:.0f} cells)" in text
    assert "The places come from logistic regression, trained on the maps up to 2010" in text
    methods = (results_directory / "methods.txt").read_text("utf-8")
    assert methods.split()[:40] == text[text.index("We modelled") :].split()[:40]


def locate_cell(page, row, col):
    """Return the screen coordinates of a cell's centre on the left map."""
    box = page.locator("#left .viewer img").bounding_box()
    return box["x"] + (col + 0.5) / MAP_SIZE * box["width"], box["y"] + (
        row + 0.5
    ) / MAP_SIZE * box["height"]


def wait_for_readout(page, row, col):
    """Wait until the readout is of this cell, and return its descriptions by term."""
    x, y = ORIGIN @ (col + 0.5, row + 0.5)
    page.wait_for_selector(f"#spot dd:has-text('x {x:.0f}, y {y:.0f}')", timeout=5000)
    terms, descriptions = (page.locator(f"#spot {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return dict(zip(terms, descriptions, strict=True))


def is_on_screen(page, selector):
    box, viewport = page.locator(selector).first.bounding_box(), page.viewport_size
    is_within_width = box["x"] >= 0 and box["x"] + box["width"] <= viewport["width"]
    return is_within_width and box["y"] >= 0 and box["y"] + box["height"] <= viewport["height"]


def read_table(page, caption, scope="body"):
    """Return the first table with `caption`, as cell texts by row header and column header."""
    table = page.locator(f"{scope} table:has(caption:has-text('{caption}'))").first
    headers, *rows = table.evaluate(
        "table => [...table.rows].map((row) => [...row.cells].map((cell) => cell.textContent))"
    )
    return {name: dict(zip(headers[1:], cells, strict=True)) for name, *cells in rows}


def parse_number(text):
    return float(text.split()[0].replace(",", "").replace("−", "-"))


def test_a_click_pins_a_cell_beside_the_map_and_an_arrow_moves_one(page, results_directory):
    maps = [read_raster(results_directory / f"prepared/landuse_{year}.tif") for year in MAPS]
    projected = read_raster(results_directory / "projection/trend/2030.tif")
    probabilities = read_raster(results_directory / "projection/trend/2030-probability.tif")
    is_cleared = (maps[0] == 2) & (maps[1] == 3) & (maps[2] == 3)
    is_cleared[-1] = is_cleared[:, -1] = False
    row, col = divmod(np.argmax(is_cleared * (1 - probabilities[2]) * probabilities[2]), MAP_SIZE)
    page.mouse.move(*locate_cell(page, 5, 7))
    wait_for_readout(page, 5, 7)
    page.mouse.click(*locate_cell(page, row, col))
    page.mouse.move(*locate_cell(page, 90, 3), steps=5)
    page.keyboard.press("Control")
    readout = wait_for_readout(page, row, col)
    assert is_on_screen(page, "#spot") and is_on_screen(page, "#left .viewer")
    lon, lat = Transformer.from_crs(UTM, 4326, always_xy=True).transform(
        *ORIGIN @ (col + 0.5, row + 0.5)
    )
    assert readout["Place"].startswith(f"{lat:.5f}° N, {lon:.5f}° E")
    assert readout["Today (2010)"] == "agriculture"
    assert readout["Observed"] == "2000: forest; 2005–2010: agriculture"
    assert readout["trend, 2030"].startswith(f"The map shows {CLASSES[projected[row, col]]}.")
    chances = dict(re.findall(r"(?:stays|becomes) (\S+) (\d+) %", readout["trend, 2030"]))
    assert len(chances) > 1
    for name, percent in zip(CLASSES.values(), 100 * probabilities[:, row, col], strict=True):
        assert int(chances.get(name, 0)) == pytest.approx(
            percent, abs=2.6 if name in chances else 5
        )
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowDown")
    wait_for_readout(page, row + 1, col + 1)
    for scroll in (lambda: page.mouse.wheel(0, 60), lambda: page.keyboard.press("PageDown")):
        offset = page.evaluate("scrollY")
        scroll()
        page.wait_for_function(f"scrollY > {offset}", timeout=5000)
    wait_for_readout(page, row + 1, col + 1)


def test_keys_and_ctrl_wheel_zoom_both_maps_and_a_resize_keeps_the_view(page):
    full_extent = measure_image(page)
    page.locator("#left .viewer").focus()
    page.keyboard.press("Equal")
    after_key_zoom = measure_synchronised_images(page)
    assert after_key_zoom[2] == pytest.approx(2 * full_extent[2], abs=3)
    for _ in range(10):  # a trackpad sends many small wheel events
        event = {"deltaY": -4, "ctrlKey": True, "bubbles": True, "cancelable": True}
        page.locator("#left .viewer").evaluate(
            "(map, event) => map.dispatchEvent(new WheelEvent('wheel', event))", event
        )
    after_wheel_zoom = measure_synchronised_images(page)
    assert after_key_zoom[2] < after_wheel_zoom[2] < 2 * after_key_zoom[2]
    page.set_viewport_size({"width": 800, "height": 720})
    assert measure_synchronised_images(page)[2] == pytest.approx(after_wheel_zoom[2], abs=2)
    page.click("#whole")
    image_width = measure_synchronised_images(page)[2]
    assert image_width <= page.locator("#left .viewer").bounding_box()["width"]


def decode_image(data_url):
    return np.asarray(
        Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2]))).convert("RGB")
    )


def test_a_probability_layer_has_its_legends_colors_and_is_saved_with_them(page, results_directory):
    page.select_option("#left select", "trend: chance of change by 2030")
    entries = page.locator("#left .key li").evaluate_all(
        "items => items.map((item) => [parseInt(item.textContent), item.firstChild.style.color])"
    )
    lower_edges = [edge for edge, _ in entries]
    colors = np.array([re.findall(r"\d+", color) for _, color in entries], int)
    origin = read_raster(results_directory / "prepared/landuse_2010.tif")
    probabilities = read_raster(results_directory / "projection/trend/2030-probability.tif")
    percents = 100 * (probabilities * (origin != np.arange(1, 5)[:, None, None])).sum(axis=0)
    pixels = decode_image(page.get_attribute("#left .viewer img", "src"))
    assert np.mean((pixels != colors[np.digitize(percents, lower_edges) - 1]).any(axis=2)) < 1e-3
    page.evaluate("HTMLAnchorElement.prototype.click = function () { window.savedLink = this; }; 0")
    page.click("#left .save")
    page.wait_for_function("window.savedLink")
    assert page.evaluate("savedLink.download") == "trend: chance of change by 2030.png"
    saved = decode_image(page.evaluate("savedLink.href"))
    margin = saved[saved.shape[1] + 10 :]  # below the square map
    assert all((margin == color).all(axis=2).any() for color in colors)
    assert (margin == 0).all(axis=2).sum(axis=1).max() > 200  # the scale bar
    for name in ("probability-2030", "differences", "backtest-outcomes", "outcomes"):
        assert " km<" in (results_directory / f"figures/report/{name}.svg").read_text("utf-8")
    assert ">hectares<" in (results_directory / "figures/report/areas.svg").read_text("utf-8")


def test_tables_give_differences_and_every_class_of_every_region(page, results_directory):
    areas = pd.read_csv(results_directory / "tables/areas.csv").query("year == 2030")
    areas = areas.pivot(index="class", columns="scenario", values="area_ha")
    differences = read_table(page, "Hectares of each class.")
    for name, expected in (areas["parks"] - areas["trend"]).items():
        assert parse_number(differences[name]["parks less the trend"]) == pytest.approx(
            expected, abs=0.6
        )
    tables = [
        read_table(page, "Hectares of each class", f"details:has(summary:has-text('{region},'))")
        for region in ("north", "south", "(in no region)")
    ]
    for name, expected in areas["trend"].items():
        total = sum(parse_number(table[name]["trend, 2030"]) for table in tables if name in table)
        assert total == pytest.approx(expected, abs=2)


def test_a_phone_shows_a_verdict_the_ranges_and_a_cells_reading(page):
    page.set_viewport_size({"width": 390, "height": 720})
    page.evaluate("scrollTo(0, 0)")
    assert is_on_screen(page, ".cards div")
    page.locator("#answer table").scroll_into_view_if_needed()
    assert is_on_screen(page, "#answer table") and " to" in page.inner_text(
        "#answer td >> nth=4"
    ).replace("\u00a0", " ")
    page.locator("#left .viewer").click()
    page.wait_for_selector("#spot dd")
    assert is_on_screen(page, ".reading")
    touch_action = page.locator("#left .viewer").evaluate(
        "map => getComputedStyle(map).touchAction"
    )
    assert touch_action == "pan-x pan-y"


def test_layers_are_in_order_and_stay_chosen_after_a_link_and_a_reload(page):
    titles = page.locator("#left optgroup[label=Observed] option").all_text_contents()
    assert titles == [f"Land use in {year}" for year in MAPS]
    page.select_option("#left select", "parks, 2030")
    page.click("nav a[href='#backtest']")
    page.wait_for_selector("#backtest details[open]")
    page.reload()
    assert page.input_value("#left select") == "parks, 2030"


def test_navigating_back_restores_the_selected_layer(page, tmp_path):
    page.select_option("#left select", "parks, 2030")
    selected_url = page.get_attribute("#left .viewer img", "src")
    page.evaluate("addEventListener('unload', () => {})")  # disables the back/forward cache
    (tmp_path / "other.html").write_text("<p>other")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    page.wait_for_selector("#left .viewer img")
    page.wait_for_timeout(300)
    assert page.input_value("#left select") == "parks, 2030"
    assert page.get_attribute("#left .viewer img", "src") == selected_url


def test_a_swipe_scrolls_the_page_and_two_fingers_zoom_and_pan(chromium, report_path):
    with open_report(
        chromium, report_path, viewport=PHONE_VIEWPORT, has_touch=True, is_mobile=True
    ) as page:
        page.locator("#left .viewer").scroll_into_view_if_needed()
        full_extent = measure_image(page)
        box = page.locator("#left .viewer").bounding_box()
        cdp_session = page.context.new_cdp_session(page)
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

        def dispatch_touch(event_type, x_offsets, dy=0):
            points = [{"x": x + dx, "y": y + dy, "id": i} for i, dx in enumerate(x_offsets)]
            event = {"type": event_type, "touchPoints": points}
            cdp_session.send("Input.dispatchTouchEvent", event)
            page.wait_for_timeout(40)

        def perform_gesture(start_offsets, *moves):
            """Each argument lists the touch points' x offsets from the viewer's centre."""
            dispatch_touch("touchStart", start_offsets)
            for x_offsets in moves:
                dispatch_touch("touchMove", x_offsets)
            dispatch_touch("touchEnd", [])

        perform_gesture([-20, 20], [-40, 40], [-60, 60])
        assert measure_synchronised_images(page)[2] == pytest.approx(3 * full_extent[2], rel=0.1)
        left_offset = measure_image(page)[0]
        perform_gesture([-80, -20], [-40, 20], [0, 60])
        assert measure_synchronised_images(page)[0] > left_offset + 40
        scroll_offset = page.evaluate("scrollY")
        for event_type, dy in (("touchStart", 0), ("touchMove", -40), ("touchMove", -100)):
            dispatch_touch(event_type, [0], dy)
        dispatch_touch("touchEnd", [])
        assert page.evaluate("scrollY") > scroll_offset + 30
        expand_details(page)
        # Charts are drawn 691 px wide with text of 10.7 px.
        chart_widths = page.eval_on_selector_all(
            ".chart img", "images => images.map((image) => image.width)"
        )
        assert min(chart_widths) >= 600


def test_print_includes_collapsed_sections_last_columns_and_legend_colors(
    chromium, results_directory, report_path, tmp_path
):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed")
    with open_report(chromium, report_path) as page:
        page.pdf(path=tmp_path / "report.pdf", format="A4")
        assert not page.locator("#test > details[open]").count()
    text = subprocess.run(
        ["pdftotext", "-layout", tmp_path / "report.pdf", "-"], capture_output=True, text=True
    ).stdout
    scores = pd.read_csv(results_directory / "tables/simulation.csv").iloc[0]
    expected = " ".join(f"{scores[column]:.3f}" for column in ("kno", "klocation", "khisto"))
    assert expected in " ".join(text.split())
    with open_report(chromium, report_path) as page:
        page.locator("#answer .key").evaluate("legend => document.body.replaceChildren(legend)")
        page.pdf(path=tmp_path / "legend.pdf", format="A4")
    subprocess.run(
        ["pdftoppm", "-png", "-singlefile", tmp_path / "legend.pdf", tmp_path / "legend"],
        check=True,
    )
    assert (np.asarray(Image.open(tmp_path / "legend.png")) == (0x11, 0x77, 0x33)).all(axis=2).any()


def test_downloaded_tables_and_charts_equal_their_files(chromium, results_directory, report_path):
    with open_report(chromium, report_path) as page:
        expand_details(page)
        for name, path in (
            ("areas.csv", "tables/areas.csv"),
            ("sankey.svg", "figures/report/sankey.svg"),
        ):
            with page.expect_download() as download:
                page.click(f"a[download='{name}']")
            assert download.value.path().read_bytes() == (results_directory / path).read_bytes()


def test_projected_maps_have_print_figures_and_gis_styles(results_directory):
    for stem in ("trend/2020", "trend/2030", "parks/2030"):
        png = Image.open(results_directory / f"figures/maps/{stem}.png")
        assert png.info["dpi"] == pytest.approx((300, 300), abs=0.1)
        svg = (results_directory / f"figures/maps/{stem}.svg").read_text("utf-8")
        assert all(
            f">{text}<" in svg
            for text in (
                "built-up",
                "border of a region",
                "N",
                "500\u00a0m",
                "WGS 84 / UTM zone 54N",
            )
        )
        assert (">built-up, new since 2010<" in svg) == stem.startswith("trend")
        gdal_metadata = (results_directory / f"projection/{stem}.tif.aux.xml").read_text()
        assert "<Category>built-up</Category>" in gdal_metadata
        qgis_style = (results_directory / f"projection/{stem}.qml").read_text()
        assert 'value="4" label="built-up" color="#d55e00"' in qgis_style


def test_an_edited_qgis_style_is_kept_and_reruns_no_job(results_directory, tmp_path):
    directory = shutil.copytree(results_directory.parents[1], tmp_path / "copy")
    style_path = directory / "results/study/projection/trend/2030.qml"
    style_path.write_text("<qgis>mine</qgis>")
    assert "Nothing to be done" in run_study(directory)
    assert "mine" in style_path.read_text()


def test_an_external_map_is_scored_and_reported(results_directory, report_path):
    initial, actual = (
        read_raster(results_directory / f"prepared/landuse_{year}.tif") for year in (2005, 2010)
    )
    external = np.roll(actual, shift=1, axis=0)
    scores = pd.read_csv(results_directory / "tables/simulation.csv").set_index("model")
    assert scores.loc["'=Rival"]["hits"] == np.sum((actual != initial) & (external == actual))
    assert "Hits, misses and false alarms of =Rival" in report_path.read_text("utf-8")


def test_console_names_each_job_and_counts_up_to_a_constant_total(results_directory):
    output = (results_directory.parents[1] / "console.txt").read_text()
    counts = np.array(re.findall(r"^ +\d+:\d\d +(\d+)/(\d+) ", output, re.M), int)
    assert counts[:, 0].tolist() == list(range(1, len(counts) + 1))
    assert (counts[:, 1] == len(counts)).all()
    assert re.match(r" +0:\d\d +1/", output)
    assert "training     train model 2005-2010 logistic" in output
    assert "steps" not in output
    (log_path,) = results_directory.parents[1].glob(".snakemake/log/*.log")
    assert "steps (100%) done" in log_path.read_text()
