"""The examples of docs/scenarios.md, run as they are written and checked against their maps."""

import re
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import yaml
from rasterio.features import rasterize
from scipy import ndimage
from support import (
    CLASSES,
    ORIGIN,
    ROOT,
    list_pending_jobs,
    make_grid,
    read_raster,
    run_study,
    write_study,
)

from lucflow.config.load import merge_documents
from lucflow.demo.export import write_landscape
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.report.formatting import format_quantity

pytestmark = pytest.mark.slow

SHAPE = (256, 256)
WATER, FOREST, AGRICULTURE, BUILT = CLASSES
HECTARES = GeodeticGrid(make_grid(SHAPE)).compute_cell_hectares().astype(float)
DOCS_PAGE = (ROOT / "docs/scenarios.md").read_text("utf-8")


def read_example_keys():
    study_keys = {
        "drivers": {"elevation": {"raster": "elevation.tif"}},
        "models": ["logistic", "boosting", "ensemble"],
    }
    for block in re.findall(r"```yaml\n(.*?)```", DOCS_PAGE, re.S):
        study_keys = merge_documents(study_keys, yaml.safe_load(block))
    study_keys["scenarios"] = {
        name: scenario | {"realisations": 2} for name, scenario in study_keys["scenarios"].items()
    }
    return study_keys


class CompletedStudy:
    def __init__(self, directory):
        self.directory = directory
        self.results_directory = directory / "results/study"
        self.origin_map = read_raster(directory / "landuse_2010.tif")

    def read_maps(self, scenario, year=2030):
        """Return the most likely map, and then the realisations."""
        names = [f"{year}.tif", *(f"realisations/{year}-{number}.tif" for number in (1, 2))]
        return [
            read_raster(self.results_directory / "projection" / scenario / name) for name in names
        ]

    def rasterize_file(self, file, name=None, buffer=0):
        table = gpd.read_file(self.directory / file)
        shapes = (table[table["name"] == name] if name else table).buffer(buffer)
        return rasterize(shapes, SHAPE, transform=ORIGIN) == 1

    def query_table(self, name, query):
        return pd.read_csv(self.results_directory / f"tables/{name}.csv").query(query)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples")
    write_landscape(directory, SHAPE[0])
    for name, text in re.findall(r"^`(\w+\.csv)`, .*?```text\n(.*?)```", DOCS_PAGE, re.S | re.M):
        (directory / name).write_text(text)
    write_study(directory, **read_example_keys())
    run_study(directory, "results/study/report.html")  # without the maps for print
    return CompletedStudy(directory)


def test_no_forbidden_transition_occurs(study):
    floodplain_mask = study.rasterize_file("floodplain.gpkg")
    is_high = read_raster(study.directory / "elevation.tif") > 300
    for early_map, late_map in zip(
        study.read_maps("zoning", 2020), study.read_maps("zoning"), strict=True
    ):
        assert np.array_equal(
            late_map[floodplain_mask] == BUILT, study.origin_map[floodplain_mask] == BUILT
        )
        assert (late_map[is_high & (early_map == FOREST)] == FOREST).all()
    assert (
        (study.read_maps("trend")[0] == BUILT) & floodplain_mask & (study.origin_map != BUILT)
    ).any()


def test_the_new_town_and_the_bypass_attract_growth(study):
    is_agriculture = study.origin_map == AGRICULTURE
    town_mask = study.rasterize_file("new_town.gpkg")
    for scenario_map, trend_map in zip(
        study.read_maps("new town"), study.read_maps("trend"), strict=True
    ):
        assert np.sum(scenario_map[town_mask & is_agriculture] == BUILT) > 3 * np.sum(
            trend_map[town_mask & is_agriculture] == BUILT
        )
    is_far_from_roads = read_raster(study.results_directory / "features/roads.tif") > 400
    corridor_mask = (
        study.rasterize_file("bypass.gpkg", buffer=150) & is_far_from_roads & is_agriculture
    )
    names = ("bypass", "trend")
    bypass_count, trend_count = (
        np.sum(study.read_maps(name)[0][corridor_mask] == BUILT) for name in names
    )
    assert bypass_count > 1.5 * trend_count
    # One realisation's noise is as large as the road's effect, so the expected counts are compared.
    bypass_count, trend_count = (
        read_raster(study.results_directory / f"projection/{name}/2030-probability.tif")[3][
            corridor_mask
        ].sum()
        for name in names
    )
    assert bypass_count > 1.15 * trend_count


def test_planting_lies_by_the_river_in_every_map(study):
    is_certain = (
        read_raster(study.results_directory / "projection/planting/2030-probability.tif")[1] == 1
    )
    is_planted = is_certain & (study.origin_map == AGRICULTURE)
    assert HECTARES[is_planted].sum() == pytest.approx(60, abs=0.09)
    assert study.rasterize_file("river.gpkg", buffer=151)[is_planted].all()
    assert all((land_use[is_planted] == FOREST).all() for land_use in study.read_maps("planting"))


@pytest.mark.parametrize(
    ("scenario", "year", "region", "code", "area"),
    [
        ("cap", 2030, None, BUILT, 1200),
        ("targets", 2030, "Northeast", BUILT, 250),
        ("targets", 2020, "Northwest", FOREST, 1000),
        ("targets", 2030, None, BUILT, 1300),
    ],
)
def test_targets_are_met_to_a_cell(study, scenario, year, region, code, area):
    mask = study.rasterize_file("districts.gpkg", region)
    areas = [
        HECTARES[mask & (land_use == code)].sum() for land_use in study.read_maps(scenario, year)
    ]
    assert areas == pytest.approx([area] * 3, abs=0.09)


def test_built_land_follows_the_population(study):
    rows = study.query_table("population", "scenario == 'growth'").set_index("year")
    observed_areas = [
        HECTARES[read_raster(study.directory / f"landuse_{year}.tif") == BUILT].sum()
        for year in (2000, 2005, 2010)
    ]
    transform = {"linear": np.array, "logarithmic": np.log}[rows["form"].iloc[0]]
    population = transform([30000, 38000, 45000, 60000])
    area = observed_areas[-1] + np.polyfit(population[:3], observed_areas, 1)[0] * (
        population[3] - population[2]
    )
    assert rows.loc[2030, "area_ha"] == pytest.approx(area, abs=0.01)
    assert [
        HECTARES[land_use == BUILT].sum() for land_use in study.read_maps("growth")
    ] == pytest.approx([area] * 3, abs=0.09)


def test_the_tables_are_sums_of_the_maps(study):
    most_likely_map = study.read_maps("zoning")[0]
    trend_map = study.read_maps("trend")[0]
    row_filter = "scenario == 'zoning' and year == 2030"
    per_ha = np.array([0, 0, 150, 5, 0])
    region = study.rasterize_file("districts.gpkg", "Southeast")

    def compute_carbon(land_use, mask=True):
        return np.sum(per_ha[land_use] * HECTARES * mask)

    total = study.query_table("impact_totals", f"{row_filter} and impact == 'carbon'").iloc[0]
    assert total[["value", "change", "from_trend"]].tolist() == pytest.approx(
        [
            compute_carbon(most_likely_map) - base
            for base in (0, compute_carbon(study.origin_map), compute_carbon(trend_map))
        ],
        abs=0.01,
    )
    assert study.query_table("impacts", f"{row_filter} and impact == 'carbon'")[
        "value"
    ].sum() == pytest.approx(total["value"])
    row = study.query_table(
        "region_impacts", f"{row_filter} and impact == 'carbon' and region == 'Southeast'"
    ).iloc[0]
    probabilities = read_raster(study.results_directory / "projection/zoning/2030-probability.tif")
    expected_carbon = np.sum(per_ha[1:, None, None] * probabilities * HECTARES * region)
    assert row["value"] == pytest.approx(compute_carbon(most_likely_map, region))
    assert row["expected"] == pytest.approx(expected_carbon, rel=1e-5)
    flood_rows = study.query_table("impacts", f"{row_filter} and impact == 'flood plain'")
    floodplain_mask = study.rasterize_file("floodplain.gpkg")
    assert flood_rows["value"].tolist() == pytest.approx(
        [HECTARES[floodplain_mask & (most_likely_map == code)].sum() for code in CLASSES]
    )
    areas = study.query_table("region_areas", f"{row_filter} and region == 'Southeast'")
    assert areas["cells"].tolist() == [
        np.sum(region & (most_likely_map == code)) for code in CLASSES
    ]
    assert areas["expected_ha"].tolist() == pytest.approx(
        (probabilities * HECTARES * region).sum(axis=(1, 2)), abs=0.01
    )
    flows = study.query_table("flows", "scenario == 'zoning' and end == 2030")
    assert flows["cells"].tolist() == [
        np.sum((study.origin_map == source) & (most_likely_map == target))
        for source in CLASSES
        for target in CLASSES
    ]


def test_expected_values_lie_in_their_ranges_and_add_up_over_districts(study):
    for name in ("region_areas", "impacts", "impact_totals", "region_impacts"):
        table = study.query_table(name, "year > 0").rename(
            columns=lambda key: key.removesuffix("_ha")
        )
        assert table["expected"].between(table["lowest"], table["highest"]).all()
        assert (
            table["expected_from_trend"]
            .between(table["from_trend_lowest"], table["from_trend_highest"])
            .all()
        )
    keys = ["scenario", "year", "class"]
    district_sums = study.query_table("region_areas", "year > 0").groupby(keys)["expected_ha"].sum()
    areas = study.query_table("areas", "year > 0").set_index(keys).sort_index()
    assert district_sums.tolist() == pytest.approx(areas["area_ha"].tolist(), abs=0.5)
    assert areas["area_ha"].between(areas["lowest_ha"], areas["highest_ha"]).all()


def test_planted_forest_counts_by_its_age(study):
    row_filter = "scenario == 'planting' and year == 2020 and impact == 'timber'"
    row = study.query_table("impact_totals", row_filter).iloc[0]
    # 40 of the 60 ha are planted by then, at an even rate over ten years.
    assert row["expected_from_trend"] == pytest.approx(40 * 200 * 5 / 40, rel=0.05)


def test_sprawl_fragments_built_land_and_the_report_says_so_by_name(study):
    rows = study.query_table("landscape", "`class` == 'built-up' and metric == 'patch_count'")
    counts = rows.set_index(["scenario", "year", "map"])["value"]
    assert (
        counts["observed", 2010, "observed"]
        == ndimage.label(study.origin_map == BUILT, np.ones((3, 3)))[1]
    )
    for name in ("most-likely", "realisation-2"):
        assert counts["sprawl", 2030, name] > 1.3 * counts["trend", 2030, name]
    report_html = (study.results_directory / "report.html").read_text("utf-8")
    assert "sprawl, 2030: realisations" in report_html
    assert (
        "<dt>flood plain</dt>" in report_html
        and "zones.1" not in report_html.split('id="provenance"')[0]
    )


def test_the_report_gives_what_closed_land_holds_back(study):
    rows = pd.read_csv(study.results_directory / "projection/reserves/held_back.csv")
    row = rows.nlargest(1, "held_back_ha").iloc[0]
    sentence = f"{row['from']} → {row['to']} by {format_quantity(row['held_back_ha'])} of"
    assert sentence in (study.results_directory / "report.html").read_text("utf-8")


def test_an_intervention_effect_is_the_map_difference_from_the_trend(study):
    scenario_map = study.read_maps("new town")[0]
    trend_map = study.read_maps("trend")[0]
    town_mask = study.rasterize_file("new_town.gpkg")
    row = study.query_table("levers", "scenario == 'new town' and `class` == 'built-up'").iloc[0]
    expected = [
        HECTARES[mask].sum()
        for mask in (
            scenario_map != trend_map,
            town_mask & (scenario_map == BUILT),
            town_mask & (trend_map == BUILT),
        )
    ]
    assert row[["moved_ha", "area_ha", "trend_ha"]].tolist() == pytest.approx(expected, abs=0.01)


@pytest.mark.extended
def test_edits_rerun_only_their_jobs_and_an_ineffective_intervention_is_reported(study, tmp_path):
    directory = shutil.copytree(study.directory, tmp_path / "copy")
    study_keys = read_example_keys()
    (directory / "targets.csv").write_text("year,class,area_ha\n2030,built-up,1250\n")
    late_scenario = {
        "years": 2030,
        "realisations": 1,
        "drivers": {"roads": {"add": {2030: "bypass.gpkg"}}},
    }
    study_keys["scenarios"]["late"] = late_scenario
    write_study(directory, **study_keys)
    slow_jobs = {
        job for job in list_pending_jobs(directory) if job.startswith(("train", "rate", "realise"))
    }
    assert slow_jobs == {"realise targets 0", "realise late 0"}
    del study_keys["impacts"]
    write_study(directory, **study_keys)
    run_study(directory)
    assert not list(directory.glob("results/study/tables/*impact*"))
    assert (
        not CompletedStudy(directory).query_table("levers", "scenario == 'late'")["moved_ha"].any()
    )
    assert "had no effect" in (directory / "results/study/report.html").read_text("utf-8")
