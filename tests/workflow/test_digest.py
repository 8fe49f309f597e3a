import shutil

import pytest
from support import ROOT

from lucflow.models.registry import MODELS
from lucflow.models.settings import LogisticSettings
from lucflow.workflow import digest

TRAINING_MODULES = ("lucflow.stages.train.training", "lucflow.models.logistic")


@pytest.fixture
def package_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(digest, "_IMPORT_ROOT", tmp_path)
    ignored = shutil.ignore_patterns("__pycache__")
    yield shutil.copytree(ROOT / "lucflow", tmp_path / "lucflow", ignore=ignored)
    digest._read_module.cache_clear()
    digest.compute_code_digest.cache_clear()


def compute_uncached_digest(*modules):
    digest._read_module.cache_clear()
    digest.compute_code_digest.cache_clear()
    return digest.compute_code_digest(*modules)


@pytest.mark.parametrize(
    ("file", "old", "new", "changes_digest"),
    [
        ("models/registry.py", '"forest": R', '"new": RegistryEntry("new", 0), "forest": R', False),
        ("models/settings.py", "class ForestSettings(", "class NewSettings(", False),
        ("models/logistic.py", "newton-cholesky", "lbfgs", True),
        ("models/logistic.py", '"""Logistic', '# A comment.\n\n"""Plain logistic', False),
        ("models/geo_net.py", "64, 32", "65, 32", False),
        ("legend.py", "No cell of the maps is", "The maps have no cell", False),
        ("core/errors.py", "There is no file", "No such file:", False),
        ("core/progress.py", "%d of %d", "%d out of %d", False),
    ],
)
def test_only_edits_that_could_alter_a_trained_model_change_its_digest(
    package_copy, file, old, new, changes_digest
):
    before = compute_uncached_digest(*TRAINING_MODULES)
    text = (package_copy / file).read_text()
    assert old in text
    (package_copy / file).write_text(text.replace(old, new))
    assert (compute_uncached_digest(*TRAINING_MODULES) != before) == changes_digest


class EditedSettings(LogisticSettings):
    cells: int = 500


@pytest.mark.parametrize("edit", [{"uses_recent_change": True}, {"settings_class": EditedSettings}])
def test_a_models_declaration_changes_only_its_own_digest(monkeypatch, edit):
    def compute_digests():
        stage = "lucflow.stages.train.training.train_model"
        return [digest.get_stage_digest.__wrapped__(stage, (m,)) for m in ("logistic", "boosting")]

    before = compute_digests()
    monkeypatch.setitem(MODELS, "logistic", MODELS["logistic"]._replace(**edit))
    after = compute_digests()
    assert after[0] != before[0] and after[1] == before[1]


@pytest.mark.parametrize("source", [".helper", "lucflow.models.helper"])
def test_code_imported_through_a_package_changes_the_digest(package_copy, source):
    (package_copy / "models/__init__.py").write_text(f"from {source} import RATE\n")
    digests = set()
    for rate in (1, 2):
        (package_copy / "models/helper.py").write_text(f"RATE = {rate}\n")
        digests.add(compute_uncached_digest(*TRAINING_MODULES))
    assert len(digests) == 2


def test_a_template_changes_only_the_reports_digest(package_copy):
    before = (
        compute_uncached_digest(*TRAINING_MODULES),
        compute_uncached_digest("lucflow.stages.report.html_report"),
    )
    (package_copy / "report/templates/report.css").write_text("")
    assert (
        compute_uncached_digest(*TRAINING_MODULES) == before[0]
        and compute_uncached_digest("lucflow.stages.report.html_report") != before[1]
    )


def test_a_stages_script_changes_the_stages_digest(package_copy, tmp_path, monkeypatch):
    monkeypatch.setattr(digest, "WORKFLOW_ROOT", tmp_path)
    script = tmp_path / "workflow/scripts/train_model.py"
    digests = set()
    script.parent.mkdir(parents=True)
    for text in ("run(1)", "run(1)  # a comment", "run(2)"):
        script.write_text(text)
        digests.add(
            digest.get_stage_digest.__wrapped__("lucflow.stages.train.training.train_model", ())
        )
    assert len(digests) == 2
