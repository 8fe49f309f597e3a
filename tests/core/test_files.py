import pytest

from lucflow.core.files import sanitize_file_name, write_atomically


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError), write_atomically(tmp_path / "a") as temporary_path:
        temporary_path.write_text("half")
        raise OSError
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_sanitized_file_names_are_safe_and_distinct():
    safe_names = ["green-belt", "São Paulo", "緑地", "हरित पट्टी"]
    assert [sanitize_file_name(name) for name in safe_names] == safe_names
    sanitized_names = [
        sanitize_file_name(name) for name in ("a/b", "a:b", "..", "-rf", "{x}", "$(x)", "é" * 300)
    ]
    assert len(set(sanitized_names)) == 7
    assert all(
        len(name.encode()) < 120 and not set(name) & set("/:.{$") and name[0] != "-"
        for name in sanitized_names
    )
