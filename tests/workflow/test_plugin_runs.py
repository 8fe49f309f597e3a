"""A plugin's model through the whole workflow."""

import json
from pathlib import Path

import pandas as pd
import pytest
from support import list_pending_jobs, read_docs_files, run_study, write_study

PLUGIN = read_docs_files("plugins.md")["my_trees.py"]


@pytest.mark.slow
@pytest.mark.extended
def test_a_plugins_model_is_tuned_blended_projected_and_alone_retrained(study_directory):
    Path("my_trees.py").write_text(PLUGIN)
    write_study(
        study_directory,
        land_use={"maps": {2005: "landuse_2005.tif", 2010: "landuse_2010.tif"}},
        plugins=["my_trees.py"],
        models=["extra-trees", "boosting", "weights-of-evidence", "ensemble"],
        tuning={"trials": 2, "use": True, "models": ["extra-trees", "boosting"]},
        scenarios={"trend": {"years": [2015], "realisations": 1}},
        keep_models=True,
    )
    run_study(study_directory, "tune", "report")
    results, models = Path("results/study"), Path("results/study/models/2005-2010")
    trials = pd.read_csv(results / "tables/tuning.csv").set_index("model")
    for model, key in {"extra-trees": "min_samples_leaf", "boosting": "depth"}.items():
        stored = json.loads((models / model / "all/model.json").read_text())
        best_trial = trials.loc[model].sort_values("validation_auc_pr").iloc[-1]
        assert best_trial["chosen"] and stored["settings"][key] == best_trial[key]
        scores = [transition["validation_auc_pr"] for transition in stored["transitions"]]
        assert best_trial["validation_auc_pr"] == pytest.approx(sum(scores) / len(scores))
    ensemble = json.loads((models / "ensemble/all/model.json").read_text())
    assert "extra-trees" in ensemble["learned"]["members"]
    assert "extra-trees" in (results / "methods.txt").read_text()
    assert "my_trees.py" in json.loads((results / "provenance.json").read_text())["inputs"]
    assert "contrast" in pd.read_csv(models / "weights-of-evidence/all/weights.csv")
    Path("my_trees.py").write_text(PLUGIN.replace("trees = ", "unused = 1\ntrees = "))
    fits = {job for job in list_pending_jobs(study_directory) if job.startswith("train_model")}
    assert fits == {f"train_model 2005-2010 {name} all" for name in ("extra-trees", "ensemble")}
