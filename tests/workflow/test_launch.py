import pytest

from lucflow.workflow.launch import starts_only_bundled_scripts


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("", True),
        ("simulate -c1 --config seed=1", True),
        ("--snakefile my.smk", False),
        ("-s my.smk", False),
        ("--profile profiles/slurm", False),
        ("--executor=slurm", False),
        ("--sdm conda", False),
    ],
)
def test_lazy_imports_reach_no_program_of_the_users(command, expected, monkeypatch):
    monkeypatch.delenv("SNAKEMAKE_PROFILE", raising=False)
    assert starts_only_bundled_scripts(command.split()) == expected
    monkeypatch.setenv("SNAKEMAKE_PROFILE", "cluster")
    assert not starts_only_bundled_scripts(command.split())
