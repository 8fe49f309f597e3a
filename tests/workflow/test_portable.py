"""Platform-dependent behaviour. These tests run on Linux, macOS and Windows."""

import ast
import errno
import ntpath
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from filelock import FileLock
from support import ROOT, read_result_files, run_command, run_study, write_study

from lucflow.core import files
from lucflow.core.errors import LucflowError, StudyError
from lucflow.results.layout import Layout
from lucflow.workflow import locks, memory
from lucflow.workflow.context import RunContext

SOURCE_FILES = [*(ROOT / "lucflow").rglob("*.py"), *(ROOT / "workflow").rglob("*.py")]
UNIX_MODULES = {"fcntl", "resource", "pwd", "grp", "termios"}
UNIX_CALLS = {
    "sysconf",
    "execve",
    "execv",
    "fork",
    "killpg",
    "getuid",
    "SIGKILL",
    "sched_getaffinity",
}


def test_no_module_needs_unix_or_the_systems_encoding():
    for path in SOURCE_FILES:
        tree = ast.parse(path.read_bytes())
        imported = {getattr(node, "module", None) for node in tree.body}
        imported |= {
            alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names
        }
        assert not imported & UNIX_MODULES, path
        for node in ast.walk(tree):
            assert getattr(node, "attr", None) not in UNIX_CALLS, path
            if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "read_text":
                assert node.args or node.keywords, path


@pytest.mark.slow
@pytest.mark.extended
def test_spawned_workers_give_the_same_results_on_an_ascii_console(study_directory, tmp_path):
    scenarios = {"森": {"years": [2020], "realisations": 1}}
    write_study(
        study_directory, drivers={"roads": {"distance_to": "roads.gpkg"}}, scenarios=scenarios
    )
    script = tmp_path / "spawning.py"
    script.write_text(
        "from lucflow.cli import main\nfrom lucflow.workflow import server\n"
        "server.START_METHOD = 'spawn'\nmain()\n"
    )
    arguments = [sys.executable, script, "run", "study.yaml", "evaluate", "project", "--cores", "1"]
    run_command(arguments, study_directory, env={"PYTHONIOENCODING": "ascii"})
    patterns = "tables/*.csv", "projection/*/*.tif"
    spawned_results = read_result_files(study_directory / "results/study", *patterns)
    (study_directory / "results").rename(study_directory / "spawned")
    run_study(study_directory, "evaluate", "project")
    assert read_result_files(study_directory / "results/study", *patterns) == spawned_results


def test_paths_respect_windows_reserved_names_quotes_and_drives(monkeypatch):
    monkeypatch.setattr(files, "IS_WINDOWS", True)
    assert [files.sanitize_file_name(name)[:4] for name in ("CON", "aux", "cone")] == [
        "CON-",
        "aux-",
        "cone",
    ]
    assert files.quote_path("my maps") == '"my maps"'
    with monkeypatch.context() as windows:
        windows.setattr(os.path, "relpath", ntpath.relpath)
        other_drive_path = files.get_relative_path("D:/maps/study.yaml", "C:/work")
    assert other_drive_path.endswith("D:/maps/study.yaml")


@pytest.fixture
def filesystem_root(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_FILESYSTEM_ROOT", tmp_path)
    for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE"):
        monkeypatch.delenv(f"SLURM_{name}", raising=False)
    return tmp_path


@pytest.mark.parametrize(
    ("line", "limits"),
    [
        ("0::/pod/box", {"pod/box/memory.max": "max", "pod/memory.max": "500000000"}),
        ("0::/", {"memory.max": "500000000"}),
        ("4:memory:/docker/a", {"memory/memory.limit_in_bytes": "500000000"}),
    ],
)
def test_a_containers_memory_is_the_limit(filesystem_root, line, limits):
    assert memory.get_memory_limit_mb() > 500
    files.write_text(filesystem_root / "proc/self/cgroup", f"{line}\n")
    for name, limit in limits.items():
        files.write_text(filesystem_root / "sys/fs/cgroup" / name, f"{limit}\n")
    assert memory.get_memory_limit_mb() == 500
    with pytest.raises(StudyError, match=r"0\.5 GB can be used"):
        memory.validate_grid_size((4000, 4000), memory.RUN_BYTES_PER_CELL)


def test_a_slurm_allocations_memory_is_the_limit(filesystem_root, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert memory.get_memory_limit_mb() == 419
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1000")
    assert memory.get_memory_limit_mb() == 1048


@pytest.fixture
def layout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Layout("results/study")


@pytest.fixture
def no_flock(monkeypatch):
    def raise_no_locks(lock):
        os.close(os.open(lock.lock_file, os.O_CREAT))
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(FileLock, "_acquire", raise_no_locks)


def create_context(run_id, previous_run_id=""):
    return RunContext(
        main_process="",
        run_id=run_id,
        previous_run_id=previous_run_id,
        archive="",
        experiments=[],
        forced=[],
    )


def acquire_and_release_run_lock(layout, run_id):
    with locks.hold_run_lock(layout, run_id):
        pass


def test_without_flock_a_second_run_is_still_rejected(layout, no_flock):
    with ExitStack() as first_run_stack:
        first_run_stack.enter_context(locks.hold_run_lock(layout, "first"))
        with pytest.raises(LucflowError, match=r"still writing.*delete .*run\.held"):
            acquire_and_release_run_lock(layout, "second")
        with locks.hold_job_lock(layout, create_context("first")):
            first_run_stack.close()
            with pytest.raises(LucflowError, match=r"still writing.*delete .*job-"):
                acquire_and_release_run_lock(layout, "second")
    acquire_and_release_run_lock(layout, "third")
    assert locks.read_run_id(layout) == "third"


def test_without_flock_the_stale_lock_of_a_dead_run_is_removed(layout, no_flock):
    code = "import filelock, os; (lock := filelock.SoftFileLock('run.held')).acquire(); os._exit(1)"
    os.makedirs(layout / "work/locks")
    subprocess.run([sys.executable, "-c", code], cwd=layout / "work/locks")
    assert os.listdir(layout / "work/locks") == ["run.held"]
    acquire_and_release_run_lock(layout, "next")
    assert locks.read_run_id(layout) == "next"


def test_a_queued_job_fails_if_a_later_run_has_the_lock(layout):
    acquire_and_release_run_lock(layout, "earlier")
    with locks.hold_job_lock(layout, create_context("earlier")):
        pass
    with (
        locks.hold_run_lock(layout, "later"),
        pytest.raises(LucflowError, match="this job is void"),
        locks.hold_job_lock(layout, create_context("earlier")),
    ):
        pytest.fail("The job ran.")
