"""Paths, hashes, and atomic writes, so that a partial file is never read as a result."""

import hashlib
import json
import os
import re
import shlex
import shutil
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]
Paths = Sequence[str]
PARTIAL_PREFIX = ".partial."  # of the name of a file that is still being written
IS_WINDOWS = os.name == "nt"
_FINGERPRINT_LENGTH = 16
_MAX_FILE_NAME_BYTES = 100
_WINDOWS_DEVICE_PATTERN = re.compile(r"con|prn|aux|nul|(com|lpt)[\d¹²³]", re.IGNORECASE)


def get_relative_path(path: PathLike, start: PathLike = ".") -> str:
    """Return `path` relative to `start`, with forward slashes on every platform.

    The result is absolute if the two are on different Windows drives.
    """
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:
        return Path(path).absolute().as_posix()


def quote_path(path: PathLike) -> str:
    """Quote `path` for a shell command that is shown to the user."""
    return f'"{path}"' if IS_WINDOWS else shlex.quote(str(path))


def select_path(paths: Paths, name: object) -> str:
    """Return the shortest of `paths` whose trailing components are `name`, such as "2005.npy"."""
    if not (matches := [path for path in paths if f"/{path}".endswith(f"/{name}")]):
        raise FileNotFoundError(f"{name} is not among the input paths {list(paths)}")
    return min(matches, key=len)


def list_keyed_directories(parent: PathLike) -> list[Path]:
    """Return the subdirectories of `parent` whose names come from `compute_fingerprint`."""
    return list(Path(parent).glob("[0-9a-f]" * _FINGERPRINT_LENGTH + "/"))


def remove_keyed_directories(parent: PathLike, except_key: str | None = None) -> None:
    for directory in list_keyed_directories(parent):
        if directory.name != except_key:
            shutil.rmtree(directory)


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield the path of a temporary file, which replaces `path` if the block succeeds."""
    final_path = Path(path)
    final_path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = final_path.with_name(PARTIAL_PREFIX + final_path.name)
    temporary_path.unlink(missing_ok=True)
    try:
        yield temporary_path
        temporary_path.replace(final_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write `text` atomically, as UTF-8 with LF line endings."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def format_json(value: Any) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, format_json(value))


def read_json(path: PathLike) -> Any:
    return json.loads(Path(path).read_bytes())


def compute_checksum(path: PathLike) -> str:
    """Return the hexadecimal SHA-256 digest of the file at `path`."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_fingerprint(value: Any) -> str:
    """Return a short hexadecimal hash of the JSON-serialisable `value`."""
    digest = hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
    return digest[:_FINGERPRINT_LENGTH]


def sanitize_file_name(name: str) -> str:
    """Convert the user-supplied `name` to one safe path component.

    A name that has to be altered gets a hash suffix, so that distinct names stay distinct.
    """
    filtered = "".join(
        char if char in "-_ " or unicodedata.category(char)[0] in "LMN" else "_" for char in name
    )
    truncated = filtered.encode()[:_MAX_FILE_NAME_BYTES].decode(errors="ignore")
    sanitized = re.sub(r"^[- ]+| +$", "", truncated)
    is_device = IS_WINDOWS and _WINDOWS_DEVICE_PATTERN.fullmatch(name)
    if sanitized == name and not is_device:
        return sanitized
    return f"{sanitized}-{compute_fingerprint(name)[:6]}"
