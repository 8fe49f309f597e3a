from multiprocessing import Pipe
from threading import Timer
from types import SimpleNamespace

import pytest
from support import build_command, find_server, run_command, start_run, wait_until, write_study

from lucflow.workflow.server import WorkerPool


@pytest.mark.slow
def test_many_short_concurrent_jobs_all_report_their_success(study_directory):
    drivers = {str(number): {"raster": "elevation.tif"} for number in range(24)}
    write_study(study_directory, drivers=drivers)
    run_command(build_command("run", "study.yaml", "features", "--cores", "8"), study_directory)
    assert len(list(study_directory.glob("results/study/features/*.tif"))) == 24


@pytest.mark.slow
def test_a_run_finishes_without_the_server_if_that_is_killed_while_it_imports(study_directory):
    write_study(study_directory, transitions=["agriculture -> built-up"])
    process = start_run(study_directory, "features")
    server = wait_until(lambda: find_server(process))
    wait_until(lambda: any("numpy" in mapping.path for mapping in server.memory_maps()))
    server.kill()
    assert process.wait(timeout=120) == 0
    assert (study_directory / "results/study/work/periods/2000-2005/samples.npz").exists()


def test_a_job_waits_until_the_running_ones_leave_it_enough_memory():
    pool = WorkerPool("spawn", memory_mb=1000)
    control, worker_end = Pipe()
    pool.wait_for_memory(5000)  # a job that is too large runs alone
    pool.busy.append(SimpleNamespace(control=control, memory_mb=600))
    pool.wait_for_memory(400)
    assert len(pool.busy) == 1
    Timer(0.1, worker_end.send, [True]).start()
    pool.wait_for_memory(401)
    assert not pool.busy
