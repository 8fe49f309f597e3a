import re
import shutil
from pathlib import Path

import pytest
import yaml
from support import ROOT, read_docs_files, run_study, write_study

import lucflow
from lucflow.config.experiment import load_experiment
from lucflow.config.load import load_study


def write_experiment(**keys):
    document = {"studies": ["study.yaml"]} | keys
    Path("experiment.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
    return "experiment.yaml"


def test_the_documented_example_expands_to_every_combination(study_directory):
    for name in ("valley", "coast"):
        write_study(shutil.copytree(".", study_directory.parent / name), seed=7)
    page = (ROOT / "docs/experiments.md").read_text()
    path = study_directory.parent / "experiment.yaml"
    path.write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    _, runs = load_experiment(path)
    assert len({run.name for run in runs}) == 24
    assert runs[-1].name == "coast/deep/learning_rate=0.1/seed-2"
    study = load_study(runs[-1].study_file, runs[-1].overrides)
    settings = study.get_model_settings("boosting")
    assert (study.seed, settings.depth, settings.learning_rate) == (2, 6, 0.1)
    assert "Runs: 24, to the target evaluate" in lucflow.check_study(path)


def test_the_grid_overrides_the_variant_which_overrides_the_common_keys(study_directory):
    write_study(".", name="valley", seed=4)
    _, (run,) = load_experiment(
        write_experiment(
            studies="valley.yaml",
            momentum=0.1,
            tile_size=100,
            enrichment_window=3,
            variants={"=a/b": {"momentum": 0.2, "tile_size": 200}},
            grid={"momentum": 0.3, "models": [["logistic", "forest"]]},
        )
    )
    study = load_study(run.study_file, run.overrides)
    assert (study.momentum, study.tile_size, study.enrichment_window) == (0.3, 200, 3)
    assert list(run.labels.values()) == ["valley", "=a/b", 4, 0.3, "[logistic, forest]"]
    assert re.fullmatch(r"valley/[\w-]+/[\w -]+/seed-4", run.name)


def test_a_grid_of_filter_sizes_is_read_as_integers(study_directory):
    write_study(".")
    _, runs = load_experiment(
        write_experiment(grid={"model_settings.conv-net.filter_size": [5, 7]})
    )
    studies = [load_study(run.study_file, run.overrides) for run in runs]
    assert [study.get_model_settings("conv-net").filter_size for study in studies] == [5, 7]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"studies": []}, "studies: .*at least 1"),
        ({"studies": ["absent.yaml"]}, "studies: there is no file absent.yaml"),
        ({"studies": ["study.yaml"] * 2}, "studies: .* is there twice"),
        ({"studies": ["experiment.yaml"]}, "it is an experiment, but a study is needed"),
        ({"seeds": [1, 1]}, "seeds: '1' is there twice"),
        ({"seed": 1}, "seed: an experiment lists its seeds under `seeds`"),
        ({"variant": {}}, "variant: unknown key. Did you mean variants"),
        ({"variants": {"a": {}, "A": {}}}, "variants: 'a' is there twice"),
        ({"variants": {"a": {"name": "b"}}}, "variants.a.name: "),
        ({"variants": {"a": {}, "b": {"momentun": 1}}}, r"(?s)/b/seed-0: .*mean momentum"),
        ({"grid": {"momentum": ["0.1", "0.10"]}}, "grid.momentum: '0.1' is there twice"),
        ({"grid": {"momentum": [1, 9]}}, r"(?s)momentum=9/seed-0: .*less than or equal to 2"),
        ({"mask": "landuse_2000.tif.aux.xml"}, "mask: "),
        ({"target": "project"}, "target: .*'evaluate' or 'backtest'"),
        ({"grid": {key: list(range(10)) for key in "abcdefghi"}}, "1,000,000,000 runs"),
        ({"seeds": list(range(10_001))}, "10,001 runs: .* The limit is 10,000"),
    ],
)
def test_a_bad_experiment_is_refused_with_its_cause(study_directory, keys, message):
    write_study(".")
    with pytest.raises(lucflow.LucflowError, match=message):
        lucflow.check_study(write_experiment(**keys))


def test_two_plugins_with_one_model_name_are_refused(study_directory):
    write_study(".")
    source = read_docs_files("plugins.md")["my_trees.py"]
    Path("a.py").write_text(source)
    Path("b.py").write_text(source.replace("(30,", "(40,"))
    variants = {name: {"plugins": f"{name}.py", "models": "extra-trees"} for name in "ab"}
    path, message = write_experiment(variants=variants), "a.py and b.py both register 'extra-trees'"
    with pytest.raises(lucflow.LucflowError, match=message):
        lucflow.check_study(path)
    assert message in run_study(".", "--dry-run", study=path, expect_success=False)


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("config/experiments/*.yaml")), ids=lambda path: path.stem
)
def test_the_shipped_experiments_are_valid(reference_directory, path):
    _, runs = load_experiment(path)
    assert all(load_study(run.study_file, run.overrides).seed == run.labels["seed"] for run in runs)
