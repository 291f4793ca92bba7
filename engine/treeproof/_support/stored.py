"""A format version on every object that users pickle, so that a later release knows what it has to migrate."""

from typing import Any

FORMAT_VERSION = 3  # versions 1 and 2 have no stamp


class Stored:
    """Stamps an object's pickle. A class whose attributes have changed since an earlier version defines `_upgrade`."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("format_version", 2)) > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {version}, by a later release than this one, which "
                f"reads up to {FORMAT_VERSION}. Upgrade the package."
            )
        vars(self).update(state)
        if version < FORMAT_VERSION:
            self._upgrade()

    def _upgrade(self) -> None:
        """Bring the attributes of an earlier version up to date."""
