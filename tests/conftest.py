import os
import shutil
from pathlib import Path

import pytest
from catalogue import CatalogueServer
from hypothesis import settings

from lucflow.demo.export import write_landscape
from lucflow.geo.sources import network

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Start the files that have slow tests first, so that the workers finish together."""
    slow_paths = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_paths)


@pytest.fixture(scope="session")
def landscape_directory(tmp_path_factory):
    """A small generated study area. Do not write to it."""
    directory = tmp_path_factory.mktemp("landscape")
    write_landscape(directory, 96)
    return directory


@pytest.fixture
def study_directory(landscape_directory, tmp_path, monkeypatch):
    """A copy of the landscape, as the working directory."""
    directory = shutil.copytree(landscape_directory, tmp_path / "área de estudio (1)")
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture(scope="session")
def reference_directory():
    if "LUCFLOW_REFERENCE_DATA" not in os.environ:
        pytest.skip("LUCFLOW_REFERENCE_DATA does not name a directory of reference data")
    return Path(os.environ["LUCFLOW_REFERENCE_DATA"]).absolute()


@pytest.fixture
def empty_server(tmp_path_factory):
    """A local STAC and file server without items."""
    with CatalogueServer(tmp_path_factory.mktemp("catalogue")) as server:
        yield server
        server.shutdown()


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr(network, "RETRY_DELAYS", (0.01,) * 3)
    monkeypatch.setattr(network, "TIMEOUT_SECONDS", 2)
