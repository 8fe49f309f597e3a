import pytest

from lucflow.core.tables import read_table, write_table


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("regions", [["", ""], ["", "NA"], ["007", "=1"]])
def test_name_columns_round_trip_as_text(tmp_path, regions):
    write_table(tmp_path / "areas.csv", [{"region": name, "area_ha": 1} for name in regions])
    assert read_table(tmp_path / "areas.csv")["region"].tolist() == regions
