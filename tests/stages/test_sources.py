"""Studies from a catalogue that the tests serve, through the real client libraries."""

import json
import re
import socket
import threading
from types import SimpleNamespace
from urllib.parse import urlsplit

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from pyproj import Transformer
from support import MAPS, ROOT, UTM, make_grid, read_raster, run_study, write_study

from lucflow import open_results
from lucflow.config.sources import StacSettings
from lucflow.core.errors import SourceError, StudyError
from lucflow.geo.outline import build_outline_grid, read_outline
from lucflow.geo.sources import network
from lucflow.geo.sources.products import PRODUCTS
from lucflow.results.layout import Layout
from lucflow.stages.preprocess.fetching import derive_slope, fetch_source
from lucflow.stages.settings.preprocess import DeriveSlopeSettings, FetchSourceSettings
from lucflow.workflow.configure import load_plan
from lucflow.workflow.describe import check_study
from lucflow.workflow.plan import Plan
from lucflow.workflow.settings.preprocess import get_fetch_settings

# Just east of the border between UTM zones 53 and 54.
WEST, NORTH = 231_000, 3_990_000
GRID_SIZE = 96
TRANSFORM = Affine(30, 0, WEST, 0, -30, NORTH)
GRID = make_grid((GRID_SIZE, GRID_SIZE), TRANSFORM)
BANDS = ("blue", "green", "red", "nir08", "swir16", "swir22")
# The bits of Landsat's qa_pixel band.
CLOUD = 1 << 3
SHADOW = 1 << 4
SNOW = 1 << 5
CLEAR = 1 << 6
MAP_FILES = dict(zip((2017, 2020, 2023), MAPS.values(), strict=True))


def compute_reflectance(band, brightness):
    return 0.05 * (band + 1) + brightness


def add_scene(server, name, date, brightness, quality, transform=TRANSFORM, crs=UTM, **properties):
    assets = {"qa_pixel": (quality.astype(np.uint16), 1)}
    for index, band in enumerate(BANDS):
        reflectance = np.where(
            quality & (CLOUD | SHADOW | SNOW), 0.9, compute_reflectance(index, brightness)
        )
        assets[band] = (
            np.where(quality == 1, 0, np.rint((reflectance + 0.2) / 2.75e-5)).astype(np.uint16),
            0,
        )
    default_properties = {
        "datetime": f"{date}T01:00:00Z",
        "eo:cloud_cover": 10,
        "landsat:collection_category": "T1",
    }
    server.add_item("landsat-c2-l2", name, default_properties | properties, assets, transform, crs)


@pytest.fixture
def server(landscape_directory, empty_server):
    server = empty_server
    x, y = Transformer.from_crs(UTM, "EPSG:32653", always_xy=True).transform(WEST, NORTH)
    for year in (2017, 2020):
        cloudy = np.full((GRID_SIZE, GRID_SIZE), CLEAR)
        cloudy[:20] = CLOUD
        cloudy[20:30] = SHADOW
        half = np.full((GRID_SIZE, GRID_SIZE), CLEAR)
        half[:, 48:] = 1  # the fill value
        clear = np.full((160, 160), CLEAR)
        add_scene(server, f"cloudy{year}", f"{year}-06-01", 0.01, cloudy)
        add_scene(server, f"half{year}", f"{year}-07-01", 0.08, half)
        add_scene(
            server,
            f"zone53{year}",
            f"{year}-08-01",
            0.02,
            clear,
            Affine(30, 0, x - 900, 0, -30, y + 900),
            "EPSG:32653",
        )
        add_scene(server, f"overcast{year}", f"{year}-09-01", 0.5, cloudy, **{"eo:cloud_cover": 95})
        add_scene(
            server,
            f"tier2{year}",
            f"{year}-10-01",
            0.5,
            cloudy,
            **{"landsat:collection_category": "T2"},
        )
    for year, file in [(2016, MAPS[2010]), (2019, MAPS[2000]), *MAP_FILES.items()]:
        land_cover = np.uint8([0, 1, 2, 5, 7])[read_raster(landscape_directory / file)]
        land_cover[0, 0] = 10
        date_properties = {
            "datetime": None,
            "start_datetime": f"{year}-01-01T00:00:00Z",
            "end_datetime": f"{year + 1}-01-01T00:00:00Z",
        }
        fine_codes = land_cover.repeat(3, axis=0).repeat(3, axis=1)
        server.add_item(
            "io-lulc-annual-v02",
            f"54S-{year}",
            date_properties,
            {"data": (fine_codes, 0)},
            TRANSFORM @ Affine.scale(1 / 3),
            UTM,
        )
    arcsecond_transform = Affine(1 / 3600, 0, 137.98, 0, -1 / 3600, 36.05)
    rows, cols = np.indices((300, 300)) + 0.5
    east, _ = Transformer.from_crs(4326, UTM, always_xy=True).transform(
        *(arcsecond_transform @ (cols, rows))
    )
    plane = np.float32(100 + 0.1 * (east - WEST))
    server.add_item(
        "cop-dem-glo-30",
        "dem",
        {"datetime": "2021-04-22T00:00:00Z"},
        {"data": (plane, None)},
        arcsecond_transform,
        "EPSG:4326",
    )
    return server


def fetch_raster(directory, url, key, grid=GRID, **stac_keys):
    """Fetch the source `key` from the catalogue at `url`, and return its values."""
    layout = Layout(str(directory))
    stac = StacSettings(**stac_keys)
    name, _, year = key.partition(".")
    request = stac.build_request(name, int(year or 0))
    fetch_source(
        FetchSourceSettings(key, request, url, stac.min_coverage, grid),
        download_directory=layout / f"work/downloads/{key}",
        raster=layout.get_source_path(key),
        attribution=layout.get_attribution_path(key),
    )
    return read_raster(layout.get_source_path(key))


@pytest.mark.slow
@pytest.mark.extended
def test_an_outline_and_years_run_to_a_report(server, landscape_directory, tmp_path):
    outline = gpd.GeoSeries([shapely.box(*GRID.bounds).buffer(-1, join_style="mitre")], crs=UTM)
    outline.to_crs(4326).to_file(tmp_path / "outline.geojson")
    study = (ROOT / "config/anywhere.yaml").read_text()
    (tmp_path / "study.yaml").write_text(
        f"{study}stac: {{catalog: '{server.url}'}}\nmodels: [boosting]\n"
    )
    assert "96 × 96 cells" in check_study(tmp_path / "study.yaml") and not server.requests

    server.failures = {"/search": 1, "half2020-red": 2}
    server.expired_item_ids = {"cloudy2017"}
    run_study(tmp_path)
    assert not any(server.failures.values()) and not server.expired_item_ids
    results = tmp_path / "results/study"
    composite = read_raster(results / "sources/landsat.2020.tif")
    # Medians of three observations and of two, and cells that clouds and edges leave with one.
    for (row, col), brightness in {
        (60, 10): 0.02,
        (60, 80): 0.015,
        (5, 10): 0.05,
        (5, 80): 0.02,
        (25, 80): 0.02,
    }.items():
        assert composite[:, row, col] == pytest.approx(
            compute_reflectance(np.arange(6), brightness), abs=3e-5
        )
    land_cover = read_raster(results / "prepared/landuse_2020.tif")
    expected = read_raster(landscape_directory / MAP_FILES[2020])
    assert land_cover[0, 0] == 255 and np.array_equal(
        land_cover[1:], np.uint8([0, 1, 2, 5, 7])[expected][1:]
    )
    np.testing.assert_allclose(
        read_raster(results / "features/slope.tif"), np.degrees(np.arctan(0.1)), atol=0.05
    )

    sources = json.loads((results / "provenance.json").read_bytes())["sources"]
    assert sources["landsat.2020"]["items"] == ["cloudy2020", "half2020", "zone532020"]
    assert (sources["land-cover.2017"]["items"], sources["land-cover.2017"]["license"]) == (
        ["54S-2017"],
        "CC-BY-4.0",
    )
    assert "crops → built" in (results / "report.html").read_text()
    server.requests.clear()
    assert "Nothing to be done" in run_study(tmp_path) and not server.requests


def test_months_filter_the_scenes_and_reclassify_maps_the_codes(
    server, landscape_directory, tmp_path
):
    assert fetch_raster(tmp_path, server.url, "landsat.2020", months=(8, 8))[0] == pytest.approx(
        0.07, abs=3e-5
    )
    land_cover = fetch_raster(tmp_path, server.url, "land-cover.2017", reclassify={2: 5, 1: None})
    expected = np.array([0, np.nan, 5, 5, 7])[read_raster(landscape_directory / MAP_FILES[2017])]
    np.testing.assert_array_equal(land_cover[1:], expected[1:])


def test_a_failed_fetch_resumes_with_the_scenes_that_it_lacks(server, tmp_path, short_timeouts):
    server.failures = {"zone53": 10_000}
    with pytest.raises(SourceError, match=r"Reading zone532020 at .* failed 4 times"):
        fetch_raster(tmp_path, server.url, "landsat.2020")
    server.failures = {}
    server.requests = []
    assert np.isfinite(fetch_raster(tmp_path, server.url, "landsat.2020")).all()
    assert {re.sub("-.*", "", path) for path in server.requests if "data" in path} == {
        "/data/zone532020"
    }


def test_no_items_partial_coverage_and_no_connection_raise_source_errors(
    server, tmp_path, short_timeouts
):
    with pytest.raises(
        SourceError, match=r"no usable landsat-c2-l2 item .* in 1999-01-01/1999-12-31"
    ):
        fetch_raster(tmp_path, server.url, "landsat.1999")
    with pytest.raises(SourceError, match=r"covers only 50\.0% .*min_coverage"):
        fetch_raster(tmp_path, server.url, "landsat.2020", months=(7, 7))
    assert (
        np.isnan(
            fetch_raster(tmp_path, server.url, "landsat.2020", months=(7, 7), min_coverage=0.4)
        ).mean()
        == 0.5
    )
    with socket.create_server(("127.0.0.1", 0)) as closed_socket:
        url = f"http://127.0.0.1:{closed_socket.getsockname()[1]}"
    with pytest.raises(SourceError, match="Check the network"):
        fetch_raster(tmp_path, url, "elevation")


def test_the_saitama_check_lists_exactly_the_missing_user_files():
    with pytest.raises(StudyError) as raised:
        check_study(ROOT / "config/saitama.yaml")
    (problem,) = re.findall(r"^  - .*", str(raised.value), re.M)
    study = (ROOT / "config/saitama.yaml").read_text("utf-8")
    user_files = re.findall(r"(\w+\.(?:gpkg|tif)).* # YOURS", study)
    assert "there is no file" in problem and len(user_files) == 5
    assert re.findall(r"\w+\.(?:gpkg|tif|geojson)", problem) == user_files


def read_attribution(directory, key):
    return json.loads((directory / f"sources/{key}.json").read_bytes())


@pytest.mark.parametrize("fault", ["missing", "truncated", "html"])
def test_a_corrupt_scene_is_skipped_and_recorded(server, tmp_path, short_timeouts, fault):
    file = server.directory / "cloudy2020-red.tif"
    file.write_bytes(b"<html>Error</html>" if fault == "html" else file.read_bytes()[:-40])
    if fault == "missing":
        file.unlink()
    assert np.isfinite(fetch_raster(tmp_path, server.url, "landsat.2020", max_scenes=2)).all()
    attribution = read_attribution(tmp_path, "landsat.2020")
    assert list(attribution["skipped"]) == ["cloudy2020"]
    assert attribution["items"] == ["half2020", "zone532020"]
    with pytest.raises(SourceError, match=r"covers only 50\.0% .*cloudy2020 is broken"):
        fetch_raster(tmp_path / "summer", server.url, "landsat.2020", months=(6, 7))


@pytest.mark.parametrize("path_pattern", ["/search", "/collections", "dem-data"])
def test_a_stalled_request_is_retried(server, tmp_path, short_timeouts, path_pattern):
    server.stalls = {path_pattern: 1}
    assert np.isfinite(fetch_raster(tmp_path, server.url, "elevation")).all()
    assert server.stalls == {path_pattern: 0}


def test_stalled_url_signing_times_out_and_is_retried(
    server, tmp_path, short_timeouts, monkeypatch
):
    calls = []

    def sign_url(url):
        calls.append(url)
        if len(calls) == 1:
            threading.Event().wait()
        return url

    monkeypatch.setattr("planetary_computer.sign", sign_url)
    fetch_raster(tmp_path, server.url, "elevation")
    assert not calls  # another catalogue's links are not signed
    monkeypatch.setattr("lucflow.geo.sources.catalog._SIGNING_HOST", urlsplit(server.url).hostname)
    assert np.isfinite(fetch_raster(tmp_path, server.url, "elevation")).all() and len(calls) == 2


def test_retries_span_a_five_minute_outage_and_skip_no_scene(server, tmp_path, monkeypatch):
    delays = []

    def record_sleep(seconds):
        delays.append(seconds)
        if sum(delays) >= 300:
            server.failures["half2020"] = 0

    monkeypatch.setattr(network, "time", SimpleNamespace(sleep=record_sleep))
    server.failures = {"half2020": 10_000}
    fetch_raster(tmp_path, server.url, "landsat.2020")
    assert sum(delays) >= 300 and not read_attribution(tmp_path, "landsat.2020")["skipped"]


def test_snow_is_excluded_from_the_composite(empty_server, tmp_path):
    for month, flags in enumerate((CLEAR | SNOW, CLEAR | SNOW, CLEAR), 1):
        add_scene(empty_server, f"s{month}", f"2020-0{month}-01", 0.01, np.full(GRID.shape, flags))
    assert fetch_raster(tmp_path, empty_server.url, "landsat.2020")[0] == pytest.approx(
        0.06, abs=3e-5
    )


def test_landsat_is_not_shifted_and_no_cloud_leaks(empty_server, tmp_path):
    shifted_transform = TRANSFORM @ Affine.translation(-2.5, -2.5)
    rows, cols = np.indices((GRID_SIZE + 5, GRID_SIZE + 5)) - 2
    quality = np.where((abs(rows - 50) < 5) & (abs(cols - 50) < 5), CLOUD, CLEAR)
    add_scene(
        empty_server, "s", "2020-06-01", 0.002 * cols + 0.001 * rows, quality, shifted_transform
    )
    blue = fetch_raster(tmp_path, empty_server.url, "landsat.2020")[0]
    rows, cols = np.indices(GRID.shape) + 0.5
    error = abs(blue - (0.05 + 0.002 * cols + 0.001 * rows))
    assert error[:40].max() < 3e-5 and np.nanmax(error) < 0.002 and np.isnan(blue[50, 50])


@pytest.mark.parametrize(("south", "northing"), [(36, 15), (-36, 25)])
def test_maps_classified_from_landsat_are_aligned_to_its_grid(study_directory, south, northing):
    land_use = {"classify": {"samples": "roads.gpkg"}}
    imagery = dict.fromkeys((2000, 2005), "stac:landsat")
    stac = {"bbox": [139, south, 139.1, south + 0.1]}
    grid = Plan(
        write_study(study_directory, land_use=land_use, imagery=imagery, stac=stac)
    ).inputs.grid
    assert (grid.transform.c % 30, grid.transform.f % 30) == (15, northing)


def add_land_cover(server, collection, asset, year, codes, transform, crs):
    date_properties = {
        "start_datetime": f"{year}-01-01T00:00:00Z",
        "end_datetime": f"{year}-12-31T23:59:59Z",
    }
    assets = {asset: (codes.astype(np.uint8), 0)}
    server.add_item(
        collection, f"t{year}", {"datetime": None} | date_properties, assets, transform, crs
    )


def test_fine_land_cover_is_resampled_by_majority(empty_server, tmp_path):
    rng = np.random.default_rng(0)
    shape = (3 * GRID_SIZE, 3 * GRID_SIZE)
    fine_codes = np.where(rng.random(shape) < 0.15, rng.choice([1, 5, 7], shape), 2)
    fine_codes[:3, :3] = [[1, 1, 5], [5, 2, 7], [7, 2, 2]]
    add_land_cover(
        empty_server,
        "io-lulc-annual-v02",
        "data",
        2020,
        fine_codes,
        TRANSFORM @ Affine.scale(1 / 3),
        UTM,
    )
    assert np.mean(fetch_raster(tmp_path, empty_server.url, "land-cover.2020") != 2) < 0.005
    merged = fetch_raster(tmp_path, empty_server.url, "land-cover.2020", reclassify={1: 5})
    assert merged[0, 0] == 5


def add_elevation_tile(
    server, name, west, north, compute_elevation, column_count=300, collection="cop-dem-glo-30"
):
    """Add a tile of 300 arcseconds, with cell centres on its west and north edges."""
    transform = Affine(1 / 12 / column_count, 0, west, 0, -1 / 3600, north) @ Affine.translation(
        -0.5, -0.5
    )
    rows, cols = np.indices((300, column_count)) + 0.5
    asset_name = "elevation" if collection == "nasadem" else "data"
    asset = {asset_name: (np.float32(compute_elevation(*(transform @ (cols, rows)))), None)}
    server.add_item(
        collection, name, {"datetime": "2021-04-22T00:00:00Z"}, asset, transform, "EPSG:4326"
    )


def make_inclined_plane(grid):
    def compute_elevation(longitude, latitude):
        x, y = Transformer.from_crs(4326, grid.crs, always_xy=True).transform(longitude, latitude)
        return 1000 + 0.06 * (x - grid.transform.c) + 0.08 * (y - grid.transform.f)

    return compute_elevation


@pytest.mark.parametrize(("seam", "cell_size"), [(139, 30), (139, 300), (180, 30)])
def test_slope_is_correct_across_the_seams_of_tiles(empty_server, tmp_path, seam, cell_size):
    east = (seam + 180) % 360 - 180
    grid = build_outline_grid(
        read_outline((seam - 0.03, 49.97, east + 0.03, 50.03), None, None), cell_size
    )
    assert max(grid.shape) * cell_size < 8000
    for number, west in enumerate((seam - 1 / 12, east)):
        add_elevation_tile(empty_server, f"south{number}", west, 50, make_inclined_plane(grid))
        add_elevation_tile(
            empty_server, f"north{number}", west, 50 + 1 / 12, make_inclined_plane(grid), 200
        )
    fetch_raster(tmp_path, empty_server.url, "elevation", grid)
    layout = Layout(str(tmp_path))
    derive_slope(
        DeriveSlopeSettings(),
        elevation=layout.get_source_path("elevation"),
        slope=layout.get_source_path("slope"),
    )
    slope = read_raster(tmp_path / "sources/slope.tif")
    np.testing.assert_allclose(slope, np.degrees(np.arctan(0.1)), atol=0.15)


def test_the_sea_is_zero_and_other_missing_tiles_are_not(empty_server, tmp_path, short_timeouts):
    grid = build_outline_grid(read_outline((138.97, 35.97, 139.03, 36.03), None, None), 30)

    def make_flat_surface(metres):
        return lambda longitude, _: np.full_like(longitude, metres)

    add_elevation_tile(empty_server, "land", 139 - 1 / 12, 36, make_flat_surface(30))
    add_elevation_tile(
        empty_server, "coarse", 139 - 1 / 12, 36, make_flat_surface(99), 100, "cop-dem-glo-90"
    )
    add_elevation_tile(
        empty_server, "withheld", 139, 36, make_flat_surface(90), 100, "cop-dem-glo-90"
    )
    elevation = fetch_raster(tmp_path, empty_server.url, "elevation", grid)
    assert [elevation[0, 0], elevation[-1, 0], elevation[-1, -1]] == pytest.approx([0, 30, 90])
    assert np.isfinite(elevation).all()
    (empty_server.directory / "land-data.tif").unlink()
    with pytest.raises(SourceError, match=r"covers only 7\d.*land is broken"):
        fetch_raster(tmp_path, empty_server.url, "elevation", grid)


@pytest.mark.parametrize(
    ("first_year", "collection"), [(2005, "nasadem"), (2014, "nasadem"), (2015, "cop-dem-glo-30")]
)
def test_elevation_is_surveyed_before_the_first_map_where_it_can_be(
    study_directory, first_year, collection
):
    maps = dict(zip((first_year, 2020, 2025), MAPS.values(), strict=True))
    drivers = {"slope": {"raster": "stac:slope"}}
    plan = load_plan(write_study(study_directory, land_use={"maps": maps}, drivers=drivers), {})
    assert (
        PRODUCTS["elevation"](get_fetch_settings(plan, "elevation").request).collection
        == collection
    )


def test_nasadem_has_sea_only_within_its_latitudes(empty_server, tmp_path):
    def fetch_at(latitude):
        outline = read_outline((138.97, latitude - 0.03, 139.03, latitude + 0.03), None, None)
        add_elevation_tile(
            empty_server, f"n{latitude}", 139, latitude, lambda x, _: 0 * x + 30, 300, "nasadem"
        )
        grid, collections = build_outline_grid(outline, 30), {"elevation": "nasadem"}
        return fetch_raster(tmp_path, empty_server.url, "elevation", grid, collections=collections)

    elevation = fetch_at(36)
    assert [elevation[0, 0], elevation[-1, -1]] == pytest.approx([0, 30])
    with pytest.raises(SourceError, match=r"covers only .* 60° N"):
        fetch_at(60)


def test_an_outline_across_180_degrees_gets_its_own_zone(tmp_path):
    halves = [shapely.box(179.8, -17, 180, -16.8), shapely.box(-180, -17, -179.9, -16.8)]
    gpd.GeoSeries(halves, crs=4326).to_file(tmp_path / "split.gpkg")
    gpd.GeoSeries(halves, crs=4326).to_crs(3460).to_file(tmp_path / "fiji.gpkg")
    bbox_grid = build_outline_grid(read_outline((179.8, -17, -179.9, -16.8), None, None), 100)
    assert "zone 60S" in bbox_grid.crs and max(bbox_grid.shape) < 340
    for name in ("split.gpkg", "fiji.gpkg"):
        assert build_outline_grid(read_outline(None, str(tmp_path / name), None), 100) == bbox_grid


def write_stac_study(directory, source, years, **stac):
    land_use = {"maps": dict.fromkeys(years, f"stac:{source}")}
    return write_study(directory, land_use=land_use, stac={"bbox": [139, 36, 139.1, 36.1]} | stac)


@pytest.mark.parametrize(
    ("source", "first", "last"),
    [("land-cover", 2017, 2023), ("esa-cci", 1992, 2020), ("lcmap", 1985, 2021)],
)
def test_check_rejects_years_that_a_collection_lacks(tmp_path, source, first, last):
    assert "ready" in check_study(write_stac_study(tmp_path, source, (first, last)))
    for year in (first - 1, last + 1):
        with pytest.raises(StudyError, match=f"maps.{year}: .* {first} to {last}"):
            check_study(write_stac_study(tmp_path, source, (year, 2019)))
    extended_collections = {source: {"id": "newer", "years": [first, last + 1]}}
    assert "ready" in check_study(
        write_stac_study(tmp_path, source, (year, 2019), collections=extended_collections)
    )


def test_check_rejects_landsat_imagery_before_1982(study_directory):
    with pytest.raises(StudyError, match=r"imagery\.1975: .* 1982 to"):
        check_study(write_study(study_directory, imagery={1975: "stac:landsat"}))


def test_collection_and_asset_names_can_be_overridden(empty_server, tmp_path, short_timeouts):
    asset = {"dem": (np.full(GRID.shape, 7, np.float32), None)}
    empty_server.add_item(
        "heights", "tile", {"datetime": "2020-01-01T00:00:00Z"}, asset, TRANSFORM, UTM
    )

    def fetch_elevation(collection):
        return fetch_raster(
            tmp_path, empty_server.url, "elevation", collections={"elevation": collection}
        )

    with pytest.raises(SourceError, match=r"no collection hights.*stac\.collections\.elevation"):
        fetch_elevation("hights")
    with pytest.raises(SourceError, match="no asset 'data', but dem"):
        fetch_elevation("heights")
    assert (fetch_elevation({"id": "heights", "assets": {"data": "dem"}}) == 7).all()
    assert read_attribution(tmp_path, "elevation")["license"] == "CC0-1.0"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "collection", "asset", "codes", "metres", "names"),
    [
        (
            "esa-cci",
            "esa-cci-lc",
            "lccs_class",
            (210, 61, 11, 190),
            300,
            "water forest crops built",
        ),
        (
            "lcmap",
            "usgs-lcmap-conus-v13",
            "lcpri",
            (5, 4, 2, 1),
            30,
            "water trees cropland developed",
        ),
    ],
)
@pytest.mark.extended
def test_esa_cci_and_lcmap_give_maps_with_class_names(
    empty_server, landscape_directory, tmp_path, source, collection, asset, codes, metres, names
):
    grid = make_grid((GRID_SIZE, GRID_SIZE), Affine(metres, 0, WEST, 0, -metres, NORTH))
    for year, file in MAPS.items():
        land_cover = np.array([0, *codes])[read_raster(landscape_directory / file)]
        add_land_cover(empty_server, collection, asset, year, land_cover, grid.transform, UTM)
    gpd.GeoSeries([shapely.box(*grid.bounds).buffer(-1)], crs=UTM).to_file(tmp_path / "area.gpkg")
    land_use = {"maps": dict.fromkeys(MAPS, f"stac:{source}")}
    stac = {"catalog": empty_server.url}
    write_study(tmp_path, land_use=land_use, mask="area.gpkg", stac=stac)
    run_study(tmp_path, "prepare")
    results = open_results(tmp_path / "study.yaml", tmp_path)
    class_name_map = np.array(results.legend.names)[results.land_use(2010)]
    assert (
        class_name_map
        == np.array(["", *names.split()])[read_raster(landscape_directory / MAPS[2010])]
    ).all()
