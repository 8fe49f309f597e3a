import pandas as pd
import pytest
from support import run_study

from lucflow.workflow.describe import check_study

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("study", "expected"),
    [
        ("pucallpa/paper.yaml", "377 × 697 cells of about 89"),
        ("pucallpa/study.yaml", "17,189 cells"),
        ("plum-island/study.yaml", "1,926 cells"),
        ("istanbul/study.yaml", "127,850 cells"),
        ("guadeloupe/study.yaml", "forest -> non-forest"),
    ],
)
def test_the_studies_pass_their_check(reference_directory, study, expected):
    assert expected in check_study(reference_directory / "studies" / study)


@pytest.mark.extended
def test_logistic_is_near_the_independent_baseline_and_boosting_beats_it(
    reference_directory, tmp_path
):
    study = reference_directory / "studies/plum-island/study.yaml"
    run_study(tmp_path, "evaluate", "--config", "models=[logistic, boosting]", study=study)
    scores = pd.read_csv(tmp_path / "results/plum-island/tables/simulation.csv")
    kappa = scores.query("allocator == 'ranked'").set_index("model")["kappa_simulation"]
    assert kappa["logistic"] == pytest.approx(0.0462, abs=0.008)
    assert kappa["boosting"] > 1.4 * 0.0462
