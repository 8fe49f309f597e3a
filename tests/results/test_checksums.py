import os

from lucflow.results import checksums
from lucflow.results.layout import Layout


def test_an_edit_that_keeps_size_and_mtime_changes_the_checksum(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "_MIN_CACHED_AGE_NANOSECONDS", 0)
    path = tmp_path / "a"
    values = []
    for text in ("one", "two", "one"):
        status = path.stat() if values else None
        while not path.exists() or (status and path.stat().st_ctime_ns == status.st_ctime_ns):
            path.write_text(text)
            os.utime(path, (1e9, 1e9))
        cache = checksums.Checksums(Layout(str(tmp_path)))
        values.append(cache.get_file_checksum(path))
        cache.save()
    assert values[0] == values[2] != values[1]
