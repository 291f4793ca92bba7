"""Writing a file whole, and asking what is installed."""

import os
import uuid
from importlib import metadata
from pathlib import Path


def installed_version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:  # such as xgboost, when it was installed as xgboost-cpu
        return None


def write_whole(path: str | Path, content: str | bytes) -> None:
    """Write a file so that a crash or a full disk leaves the old content or the new, never a part."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(folder: Path) -> None:
    """Delete what `write_whole` left in a folder when it was killed. A user's own `*.partial` files stay."""
    for partial in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        partial.unlink(missing_ok=True)
