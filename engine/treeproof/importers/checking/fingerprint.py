"""Noticing that a model has changed since its trees were read."""

import pickle
import zlib
from typing import Any

import cloudpickle
from sklearn import tree

_TREES = {tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, tree.ExtraTreeClassifier, tree.ExtraTreeRegressor}


def fingerprint(model: Any) -> int | None:
    """A checksum of all that a model holds, or None if it cannot be pickled.

    It covers the leaves, which can be edited in place, and the constants of a notebook's own functions.
    """
    checksum = _Checksum()
    try:
        _Pickler(checksum, protocol=5).dump(model)  # in this protocol, large arrays are not copied
    except Exception:  # whatever the model holds decides how it is pickled, and can raise anything
        return None
    return checksum.value


class _Pickler(cloudpickle.Pickler):
    """A forest or a booster of scikit-learn has hundreds of trees, and a pickle spends most of its time around them."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) not in _TREES or "tree_" not in (fields := vars(value)):
            return super().reducer_override(value)
        state = value.tree_.__getstate__()
        checksum = zlib.crc32(state["values"], zlib.crc32(state["nodes"]))
        # Its other fields are settings for training. But a new one could be a method of the user's.
        return tuple, ((checksum, len(fields), fields.get("classes_"), fields.get("feature_names_in_")),)


class _Checksum:
    """A file that keeps only the CRC of what is written to it."""

    value = 0

    def write(self, content: Any) -> None:
        self.value = zlib.crc32(pickle.PickleBuffer(content).raw(), self.value)
