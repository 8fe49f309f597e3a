"""The workflow under Snakemake's own interface: user rules, modules, profiles and options."""

import json
import os
import re
import shutil

import pytest
import yaml
from support import (
    CLASSES,
    MAPS,
    ROOT,
    build_command,
    list_executed_rules,
    list_pending_jobs,
    read_raster,
    read_result_files,
    run_command,
    run_snakemake,
    run_study,
    write_study,
)

from lucflow.workflow.configure import resolve_study

SETTINGS = {
    "drivers": {"roads": {"distance_to": "roads.gpkg"}},
    "transitions": ["agriculture -> built-up"],
    "model_settings": {"logistic": {"cells": 200}},  # so that the seed matters
}
RASTER = "results/study/probability/logistic/3-4.tif"
USER_RULES = f"""
include: "{ROOT}/Snakefile"

rule copy_scores:
    input: "results/study/tables/simulation.csv"
    output: "scores.csv"
    shell: "cp {{input}} {{output}}"

rule copy_raster:
    input: "{RASTER}"
    output: "copy.tif"
    shell: "cp {{input}} {{output}}"
"""
MODULE = f"""
configfile: "config/config.yaml"

module lucflow:
    snakefile: "{ROOT}/workflow/Snakefile"
    config: config

use rule * from lucflow
"""
STUDY_OPTIONS = ("--cores", "1", "--configfile", "study.yaml")
RULE_FILES = sorted((ROOT / "workflow/rules").glob("*.smk"))
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def evaluated_study(landscape_directory, tmp_path_factory):
    directory = shutil.copytree(landscape_directory, tmp_path_factory.mktemp("snakemake") / "study")
    write_study(directory, **SETTINGS)
    (directory / "Snakefile").write_text(USER_RULES)
    run_study(directory, "evaluate")
    return directory


@pytest.fixture
def study_copy(evaluated_study, tmp_path):
    return shutil.copytree(evaluated_study, tmp_path / "copy")


@slow
def test_a_users_rule_on_a_current_study_is_one_job_and_reruns_when_edited(study_copy):
    console_output = run_snakemake(study_copy, "copy_scores", "copy_raster", *STUDY_OPTIONS)
    assert sorted(list_executed_rules(console_output)) == ["copy_raster", "copy_scores"]
    assert "Nothing to be done" in run_snakemake(study_copy, "copy_scores", *STUDY_OPTIONS)
    (study_copy / "Snakefile").write_text(USER_RULES.replace("cp {input}", "head -1 {input} >", 1))
    assert "copy scores" in run_study(study_copy, "copy_scores", "--snakefile", "Snakefile")
    assert len((study_copy / "scores.csv").read_text().splitlines()) == 1


@slow
def test_a_users_rule_runs_while_results_that_it_does_not_read_are_stale(study_copy):
    write_study(study_copy, **SETTINGS, allocation={"prune_factor": 3})
    assert list_executed_rules(run_snakemake(study_copy, "copy_raster", *STUDY_OPTIONS)) == [
        "copy_raster"
    ]
    assert not (study_copy / "results/study/tables/simulation.csv").exists()
    (study_copy / "copy.tif").unlink()
    run_snakemake(study_copy, "copy_raster", "copy_scores", *STUDY_OPTIONS)
    assert (study_copy / "copy.tif").read_bytes() == (study_copy / RASTER).read_bytes()
    assert (study_copy / "scores.csv").exists()


@slow
def test_a_users_rule_gets_the_current_raster_on_a_new_study_and_after_a_change(study_directory):
    write_study(study_directory, **SETTINGS)
    (study_directory / "Snakefile").write_text(USER_RULES)
    copies = []
    for seed in (0, 1):
        run_snakemake(study_directory, "copy_raster", *STUDY_OPTIONS, "--config", f"seed={seed}")
        copies.append((study_directory / "copy.tif").read_bytes())
        assert copies[-1] == (study_directory / RASTER).read_bytes()
    assert copies[0] != copies[1]


@slow
def test_changed_mtimes_and_missing_snakemake_metadata_rerun_nothing(study_copy):
    shutil.rmtree(study_copy / ".snakemake")
    for age, path in enumerate(sorted(study_copy.rglob("*"))):
        os.utime(path, (1e9 - age, 1e9 - age))
    assert "Nothing to be done" in run_snakemake(study_copy, "evaluate", *STUDY_OPTIONS)


@slow
def test_the_documented_rule_runs(study_copy):
    page = (ROOT / "docs/workflow.md").read_text()
    (snakefile,) = re.findall(r"```python\n(# Snakefile\n.*?)```", page, re.S)
    (commands,) = re.findall(r"```sh\n(lucflow run .*--snakefile.*?)```", page, re.S)
    (study_copy / "Snakefile").write_text(snakefile)
    write_study(study_copy, **SETTINGS, scenarios={"trend": {"years": [2040], "realisations": 1}})
    path = f"{os.path.dirname(build_command()[0])}{os.pathsep}{os.environ['PATH']}"
    run_command(["bash", "-ec", commands], study_copy, env={"PATH": path})
    built = read_raster(study_copy / "results/study/projection/trend/2040.tif") == 4
    assert (read_raster(study_copy / "results/study/built/trend-2040.tif") == built).all()


@slow
@pytest.mark.extended
def test_deployed_as_the_catalogue_describes_it_runs_the_users_study(study_directory):
    shutil.copytree(ROOT / "config", study_directory / "config")
    (study_directory / "workflow").mkdir()
    (study_directory / "workflow/Snakefile").write_text(MODULE)
    maps = {year: f"../{name}" for year, name in MAPS.items()}
    land_use = {"maps": maps, "classes": CLASSES}
    write_study(
        study_directory / "config", "config", land_use=land_use, transitions=SETTINGS["transitions"]
    )
    results = study_directory / "results/config"
    (results / "prepared").mkdir(parents=True)
    (results / "prepared/landuse_2000.tif").write_text("mine")
    assert "Results are in results/config/" in run_snakemake(
        study_directory, "prepare", "--cores", "1"
    )
    assert [path.read_text() for path in results.glob("set-aside/*/prepared/*")] == ["mine"]
    assert not (study_directory / "results/demo").exists()
    assert "Nothing to be done" in run_snakemake(study_directory, "prepare", "--cores", "1")
    write_study(
        study_directory / "config", "config", land_use=land_use, transitions=["water -> forest"]
    )
    console_output = run_snakemake(study_directory, "prepare", "--cores", "1", expect_success=False)
    assert "0 cells go water -> forest" in console_output


@slow
@pytest.mark.extended
def test_modules_put_two_studies_and_changed_rules_in_one_dag(study_copy):
    modules = "".join(
        f'module {name}:\n    snakefile: "{ROOT}/workflow/Snakefile"\n    config: {config}\n'
        f"use rule * from {name} as {name}_*\n"
        for name, config in [
            ("old", {"study": "study.yaml"}),
            ("new", {"study": "study.yaml", "name": "other", "seed": 1}),
        ]
    )
    changed_rule = "use rule train_model from new as new_train_model with:\n    threads: 2\n"
    (study_copy / "Snakefile").write_text(modules + changed_rule)
    console_output = run_snakemake(study_copy, "old_train", "new_train", "--cores", "2")
    rules = list_executed_rules(console_output)
    assert "new_train_model" in rules and not [rule for rule in rules if rule.startswith("old")]
    assert "threads: 2" in console_output
    metadata_path = study_copy / "results/other/models/2000-2005/logistic/all/model.json"
    assert json.loads(metadata_path.read_bytes())["seed"] == 1


def test_the_config_names_the_study_or_is_the_study(study_directory):
    study_file = write_study(study_directory)
    extra_file = study_directory / "extra.yaml"
    deployed_file = study_directory / "config.yaml"
    extra_file.write_text("land_use: {classes: {1: no}}")
    shutil.copy(ROOT / "config/config.yaml", deployed_file)
    document = yaml.safe_load(study_file.read_bytes())
    assert resolve_study({"study": "a.yaml"}, [deployed_file], [])[0] == "a.yaml"
    reference_file = study_directory / "pointer.yaml"
    reference_file.write_text("{study: a.yaml, land_use: {crs: EPSG:4326}}")
    config = yaml.safe_load(reference_file.read_bytes())
    assert resolve_study(config, [reference_file], [reference_file]) == ("a.yaml", config)
    assert resolve_study(document | {"seed": 3}, [study_file], []) == (study_file, {"seed": 3})
    document["land_use"]["classes"][1] = False  # as Snakemake reads `no`
    config = document | {"study": None}
    assert resolve_study(
        config, [study_file, extra_file, deployed_file], [study_file, extra_file]
    ) == (
        study_file,
        {"land_use": {"classes": {"1": "no"}}},
    )


@slow
def test_a_further_config_file_is_merged_into_the_study(study_copy):
    (study_copy / "extra.yaml").write_text("seed: 1")
    expected = "`seed` has changed from 0 to 1"
    assert expected in run_study(study_copy, "train", "--dry-run", "--configfile", "extra.yaml")
    console_output = run_snakemake(study_copy, "train", "--dry-run", *STUDY_OPTIONS, "extra.yaml")
    assert expected in console_output


@slow
@pytest.mark.parametrize(
    ("options", "expected"),
    [([], os.process_cpu_count()), (["--profile", "mine"], 1), (["-j", "3"], 3)],
)
def test_the_default_profile_respects_the_users_core_limit(study_copy, options, expected):
    (study_copy / "mine").mkdir()
    (study_copy / "mine/config.yaml").write_text("cores: 1")
    rule = 'rule count:\n    output: "cores.txt"\n    threads: 999\n'
    (study_copy / "Snakefile").write_text(
        f'{USER_RULES}{rule}    shell: "echo {{threads}} > {{output}}"'
    )
    run_command(
        build_command("run", "study.yaml", "count", "-s", "Snakefile", *options), study_copy
    )
    assert int((study_copy / "cores.txt").read_text()) == expected


@slow
def test_the_bundled_profile_is_found_in_either_spelling(study_copy):
    options = ["--profile=profiles/slurm", "--quiet", "host", "--config", "momentum=1"]
    assert "Group job maps" in run_study(study_copy, "simulate", "--dry-run", *options)


@slow
def test_touch_is_rejected_while_a_result_is_stale(study_copy):
    before = read_result_files(study_copy / "results/study", "models/**/*.*", "tables/*")
    console_output = run_study(
        study_copy, "evaluate", "--touch", "--config", "seed=1", expect_success=False
    )
    assert "--touch cannot make lucflow's results current" in console_output
    assert read_result_files(study_copy / "results/study", "models/**/*.*", "tables/*") == before


@slow
def test_a_new_study_shows_the_training_of_the_papers_models_and_lints_clean(study_directory):
    write_study(study_directory, drivers=SETTINGS["drivers"], models=["conv-net", "cdae-net"])
    trained_models = {
        job.split()[2]
        for job in list_pending_jobs(study_directory, "train")
        if job.startswith("train_model")
    }
    assert trained_models == {"conv-net", "cdae", "cdae-net"}
    write_study(study_directory, models=["conv-net"])
    assert 'label = "train_model"' in run_study(study_directory, "--rulegraph")
    assert "good condition" in run_study(study_directory, "--lint")


@slow
def test_the_users_files_are_inputs_of_the_jobs_that_read_them(study_directory):
    write_study(study_directory, **SETTINGS)
    console_output = run_study(study_directory, "features", "--dry-run", "--quiet", "host")
    assert re.search(r"rule prepare_driver:\n +input: roads\.gpkg", console_output)
    assert re.search(
        r"rule prepare_maps:\n +input: landuse_2000\.tif[^,]*, landuse_2005", console_output
    )


@slow
def test_snakemakes_report_works_after_a_partial_run(study_copy):
    run_study(study_copy, "--report", "snakemake.html")
    assert "simulation.csv" in (study_copy / "snakemake.html").read_text()


def test_stages_and_the_report_do_not_use_the_layout():
    sources = [*(ROOT / "lucflow/stages").rglob("*.py"), *(ROOT / "lucflow/report").rglob("*.py")]
    assert sources and not [path for path in sources if "Layout" in path.read_text("utf-8")]


def test_the_workflow_reads_nothing_of_snakemakes_but_the_config_files():
    text = "".join(
        path.read_text("utf-8")
        for path in [ROOT / "Snakefile", ROOT / "workflow/Snakefile", *RULE_FILES]
    )
    attributes = set(re.findall(r"(?<![\w./])workflow\.(\w+)", text))
    assert attributes == {"configfiles", "overwrite_configfiles"}
    imports = re.compile(r"^\s*(from|import) snakemake\b", re.M)
    assert not [p for p in (ROOT / "lucflow").rglob("*.py") if imports.search(p.read_text("utf-8"))]


def test_each_script_is_named_after_its_stage_and_belongs_to_a_rule():
    scripts = sorted((ROOT / "workflow/scripts").glob("*.py"))
    rules = "".join(path.read_text("utf-8") for path in RULE_FILES)
    assert sorted(re.findall(r"\.\./scripts/(\w+)\.py", rules)) == sorted(p.stem for p in scripts)
    assert all(f'.{path.stem}", snakemake)' in path.read_text("utf-8") for path in scripts)
