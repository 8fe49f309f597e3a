"""The reports of studies with few or many maps, many scenarios, long names and a wide map."""

import numpy as np
import pytest
from browser import check_and_read_report
from support import make_smooth_field, run_study, write_raster, write_study

pytestmark = pytest.mark.slow


def run_generated_study(directory, shape, class_names, years, **study_keys):
    """Generate a map for each of `years`, run their study, and return the report's text."""
    bin_edges = np.linspace(-1.5, 1.5, num=len(class_names) - 1)
    codes = np.digitize(make_smooth_field(shape, scale=5), bin_edges) + 1
    for year in years:
        write_raster(directory / f"{year}.tif", codes.astype(np.uint8))
        is_changed = make_smooth_field(shape, scale=1.5, seed=year) > 1.4
        codes = np.where(is_changed, codes % len(class_names) + 1, codes)
    land_use = {
        "maps": {year: f"{year}.tif" for year in years},
        "classes": dict(enumerate(class_names, start=1)),
    }
    write_study(directory, land_use=land_use, **study_keys)
    run_study(directory)
    return check_and_read_report(directory / "results/study/report.html")


def test_a_thinned_map_of_two_dates_with_five_scenarios_opens_in_both_browsers(tmp_path):
    scenarios = {
        f"rate {factor}": {"years": 2015, "realisations": 1, "multiply": {"a -> b": factor}}
        for factor in (0, 0.5, 1.5, 2, 3)
    }
    text = run_generated_study(tmp_path, (12, 1800), "abc", (2000, 2010), scenarios=scenarios)
    assert "one cell in 2 along each side" in text and "This forecast is untested" in text
    assert all(f"{name} less the trend" in text for name in scenarios)
    assert "rate 3, 2015" in check_and_read_report(
        tmp_path / "results/study/report.html", "firefox"
    )


@pytest.mark.extended
def test_a_wide_map_is_downsampled_and_a_table_of_twenty_classes_is_split(tmp_path):
    class_names = [
        f"Discontinuous low-density urban fabric with scattered gardens, type {index}"
        for index in range(20)
    ]
    text = run_generated_study(
        tmp_path,
        shape=(40, 1800),
        class_names=class_names,
        years=(2000, 2005, 2010),
        scenarios={"trend": {"years": 2030, "realisations": 1}},
    )
    assert "one cell in 2 along each side" in text and "The same table, continued." in text


@pytest.mark.extended
def test_a_study_of_36_years_without_scenarios_projects_class_areas(tmp_path):
    text = run_generated_study(
        tmp_path, shape=(64, 64), class_names=["a", "b", "c"], years=range(1985, 2021)
    )
    assert "36 maps of 1985 to 2020" in text and "2020, by 2021 " in text
    assert "no map of the future" in text
