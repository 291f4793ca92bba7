"""Letting a user's code build a new table from stand-ins, as with `np.c_` or `pd.concat`.

Those functions do not hand over to their arguments, as NumPy's others do. So the code is run as a copy, in which
the names that it has for NumPy and pandas lead to the proxies here. Nothing that others can see is changed.
"""

from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from treeproof.importers.pipelines.stand_in import is_traced


def with_proxies(function: Any) -> Any:
    """The same code, as a function, a method or a `partial` of one."""
    if isinstance(function, partial):
        return partial(with_proxies(function.func), *function.args, **function.keywords)
    if isinstance(function, MethodType):
        return MethodType(with_proxies(function.__func__), function.__self__)
    if not isinstance(function, FunctionType):
        return function
    proxies = {id(np): _Proxy(np, _numpy()), id(pd): _Proxy(pd, _pandas())}
    names = {name: proxies.get(id(value), value) for name, value in function.__globals__.items()}
    copy = FunctionType(function.__code__, names, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


class _Proxy:
    def __init__(self, module: ModuleType, own: dict[str, Any]) -> None:
        vars(self).update(own, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def _numpy() -> dict[str, Any]:
    def converted(function: Callable[..., Any], table: Any, *more: Any, **options: Any) -> Any:
        return table._as_array(function, *more, **options) if is_traced(table) else function(table, *more, **options)

    class Columns:
        def __getitem__(self, parts: Any) -> Any:
            if isinstance(parts, tuple) and all(map(is_traced, parts)):
                return parts[0]._side_by_side(parts, np.c_.__getitem__)
            return np.c_[parts]

    return {"asarray": partial(converted, np.asarray), "array": partial(converted, np.array), "c_": Columns()}


def _pandas() -> dict[str, Any]:
    def concat(parts: Any, **options: Any) -> Any:
        if (
            options in ({"axis": 1}, {"axis": "columns"})
            and type(parts) in (list, tuple)
            and all(map(is_traced, parts))
        ):
            return parts[0]._side_by_side(parts, partial(pd.concat, axis=1))
        return pd.concat(parts, **options)

    class Frames(type):
        """The class of `DataFrame`, which has to stay a class for `isinstance`."""

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, pd.DataFrame)

        def __getattr__(cls, name: str) -> Any:
            return getattr(pd.DataFrame, name)

        def __call__(cls, data: Any = None, *more: Any, **options: Any) -> Any:
            first: Any = next(iter(data.values()), None) if type(data) is dict else data
            return first._as_frame(data, *more, **options) if is_traced(first) else pd.DataFrame(data, *more, **options)

    return {"concat": concat, "DataFrame": Frames("DataFrame", (), {})}
