"""A folder that a command shares with its user. The command replaces and deletes only what it wrote there itself."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from treeproof._support.files import remove_partials, write_whole

_RECORD = TypeAdapter(dict[str, list[str]])


def digest(content: bytes | Path) -> str:
    """The SHA-256 of some bytes, or of a file."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class OutputFolder:
    """A folder with a record, `.paperlib-COMMAND.json`, of the SHA-256 of each file that the command wrote there.

    A file that is not in the record, or has been edited since, belongs to the user.
    """

    def __init__(self, path: str | Path, command: str) -> None:
        self.path = Path(path)
        self._record = self.path / f".paperlib-{command}.json"
        try:
            self._digests = _RECORD.validate_json(self._record.read_bytes()) if os.path.lexists(self._record) else {}
        except ValidationError:
            raise ValueError(
                f"{self._record} is not a list of the files that were written here. Move it away."
            ) from None

    def check(self, names: Iterable[str]) -> None:
        """Raise a ValueError if one of these files cannot be written, or would replace a file of the user's."""
        for name in names:
            path = self.path / name
            parent = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
            if not parent.is_dir() or not os.access(parent, os.W_OK):
                raise ValueError(f"Cannot write {str(path)!r}: {str(parent)!r} is not a folder that you may change.")
            if os.path.lexists(path) and not self.owns(name):
                cause = "has changed since it was written" if name in self._digests else "is not from an earlier run"
                raise ValueError(f"{path} {cause}, and would be replaced. Move it away, or choose another folder.")

    def write(self, files: Mapping[str, bytes | Path]) -> None:
        """Write each file, in order. A Path is a finished file on the same disk, which is moved into place."""
        new = {name: digest(content) for name, content in files.items()}
        changed = [name for name in files if self._digest(name) != new[name]]
        self.check(changed)
        # The record is saved first, with the old digests and the new, so that after a kill every file is still ours.
        self._save({name: sorted({*self._digests.get(name, ()), new[name]}) for name in files})
        for name in changed:
            if isinstance(content := files[name], Path):
                content.replace(self.path / name)
            else:
                write_whole(self.path / name, content)
        self._save({name: [new[name]] for name in files})

    def tidy(self, keep: Collection[str], inputs: Collection[str] = ()) -> None:
        """Delete the command's files that are not in `keep`, and any that a kill left half written.

        `inputs` are the digests of the files that the command has just read. They stay, even if it once wrote them.
        """
        for folder in {self.path, *((self.path / name).parent for name in self._digests if _is_inside(name))}:
            remove_partials(folder)
        for name in self._digests.keys() - set(keep):
            if self.owns(name):
                if self._digest(name) in inputs:
                    continue
                (self.path / name).unlink()
            del self._digests[name]
        self._save({})

    def _digest(self, name: str) -> str | None:
        path = self.path / name
        return digest(path) if _is_inside(name) and path.is_file() and not path.is_symlink() else None

    def owns(self, name: str) -> bool:
        """Whether the file is there, just as the command wrote it."""
        return name in self._digests and self._digest(name) in self._digests[name]

    def _save(self, digests: Mapping[str, list[str]]) -> None:
        self._digests.update(digests)
        write_whole(self._record, json.dumps(self._digests, indent=1, sort_keys=True) + "\n")


def _is_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts
