"""What a node has installed, and which model files it holds.

These functions are sent to a node as code, because it may have another version of the product, or none. So this
module imports only the standard library.
"""

import hashlib
import importlib.metadata
import importlib.util
from pathlib import Path
from typing import Any


def describe(files: list[str]) -> dict[str, Any]:
    """Plain data, which any version can unpickle."""
    spec = importlib.util.find_spec("console")
    origin = Path(spec.origin) if spec and spec.origin else None
    return {
        "product": _product(origin) if origin else None,
        "origin": str(origin),
        "stamps": {name: _stamp(Path(name)) for name in files},
    }


def digests(files: list[str]) -> list[str]:
    found = []
    for name in files:
        with Path(name).open("rb") as contents:
            found.append(hashlib.file_digest(contents, "sha256").hexdigest())
    return found


def _product(origin: Path) -> str:
    """The version and a digest of the code, since two installs from git can share a version and still differ."""
    try:
        version = importlib.metadata.version("cloudedge-console")
    except importlib.metadata.PackageNotFoundError:
        version = "of no release"
    sources = origin.parent.rglob("*.py") if origin.name == "__init__.py" else [origin]
    code = hashlib.sha256()
    for source in sorted(sources, key=Path.as_posix):
        code.update(source.read_bytes().replace(b"\r\n", b"\n"))
    return f"{version} (code {code.hexdigest()[:7]})"


def _stamp(file: Path) -> tuple[int, int, int] | None:
    """The size comes first. A copy can restore the modification time, but not the change time."""
    try:
        stat = file.stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
