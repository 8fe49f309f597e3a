"""An input's fingerprint depends on every file that GDAL reads, and on nothing else."""

import os
import sys
import zipfile
from subprocess import PIPE, Popen

import geopandas as gpd
import pytest
import rasterio
import rasterio.shutil
from support import read_raster, write_raster

from lucflow.results.checksums import Checksums
from lucflow.results.layout import Layout


def compute_input_fingerprint(path):
    return Checksums(Layout("results")).get_input_fingerprint(path)


def increment_elevation(study_directory):
    write_raster(
        study_directory / "elevation.tif", read_raster(study_directory / "elevation.tif") + 1
    )


def test_fingerprint_includes_the_write_ahead_log_of_an_open_geopackage(study_directory):
    sqlite_script = (
        "import sqlite3, sys; database = sqlite3.connect('roads.gpkg', isolation_level=None)\n"
        "for line in sys.stdin: print(database.execute(line).fetchall(), flush=True)"
    )
    with Popen(
        [sys.executable, "-c", sqlite_script], stdin=PIPE, stdout=PIPE, text=True
    ) as process:

        def execute_sql(statement):
            print(statement, file=process.stdin, flush=True)
            assert process.stdout.readline()

        execute_sql("pragma journal_mode = wal")
        execute_sql("select count(*) from roads")
        initial_fingerprint = compute_input_fingerprint("roads.gpkg")
        database_bytes = (study_directory / "roads.gpkg").read_bytes()
        execute_sql("delete from roads where fid = 1")
        assert compute_input_fingerprint("roads.gpkg") != initial_fingerprint
        assert (study_directory / "roads.gpkg").read_bytes() == database_bytes


def test_fingerprint_includes_the_source_of_a_nested_vrt(study_directory):
    rasterio.shutil.copy("elevation.tif", "inner.vrt", driver="VRT")
    (study_directory / "outer.vrt").write_text(
        (study_directory / "inner.vrt").read_text().replace("elevation.tif", "inner.vrt")
    )
    initial_fingerprint = compute_input_fingerprint("outer.vrt")
    increment_elevation(study_directory)
    assert compute_input_fingerprint("outer.vrt") != initial_fingerprint


def test_fingerprint_includes_a_vrt_source_in_an_archive(study_directory):
    rasterio.shutil.copy("elevation.tif", "plain.vrt", driver="VRT")
    text = (study_directory / "plain.vrt").read_text()
    (study_directory / "zipped.vrt").write_text(
        text.replace('"1">elevation', '"0">/vsizip/a.zip/elevation')
    )
    fingerprints = set()
    for _ in range(2):
        increment_elevation(study_directory)
        with zipfile.ZipFile("a.zip", "w") as archive:
            archive.write("elevation.tif")
        fingerprints.add(compute_input_fingerprint("zipped.vrt"))
    assert len(fingerprints) == 2


@pytest.mark.parametrize("file_name", ["roads.shp", "roads.prj"])
def test_fingerprint_includes_a_vector_vrt_source_and_its_sidecars(study_directory, file_name):
    gpd.read_file("roads.gpkg").to_file("roads.shp")
    (study_directory / "roads.vrt").write_text(
        '<OGRVRTDataSource><OGRVRTLayer name="roads"><SrcDataSource relativeToVRT="1">roads.shp'
        "</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>"
    )
    initial_fingerprint = compute_input_fingerprint("roads.vrt")
    (study_directory / file_name).write_bytes((study_directory / file_name).read_bytes() + b" ")
    assert compute_input_fingerprint("roads.vrt") != initial_fingerprint


def test_fingerprint_includes_aux_xml_nodata_but_not_statistics(study_directory):
    write_raster("bare.tif", read_raster("elevation.tif"))
    initial_fingerprint = compute_input_fingerprint("bare.tif")
    with rasterio.open("bare.tif") as file:
        file.stats()
    os.utime("bare.tif")
    assert (study_directory / "bare.tif.aux.xml").exists()
    assert compute_input_fingerprint("bare.tif") == initial_fingerprint
    (study_directory / "bare.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>2</NoDataValue>'
        "</PAMRasterBand></PAMDataset>"
    )
    assert compute_input_fingerprint("bare.tif") != initial_fingerprint
