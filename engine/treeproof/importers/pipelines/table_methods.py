"""The functions, methods and indexing of NumPy and pandas that a stand-in allows. Any other is `Untraceable`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from treeproof.importers.pipelines import numpy_formulas, numpy_steps
from treeproof.importers.pipelines.effects import BINNED, FILLED, MONOTONE, UNKNOWN, Effect
from treeproof.importers.pipelines.numpy_formulas import plain_dtype
from treeproof.importers.pipelines.stand_in import StandIn, Untraceable, dtypes_of, real_of
from treeproof.model.formulas import terms

_ALONG_ROW = ("sum", "prod", "mean", "min", "max", "std", "var")
_OPERATORS: dict[str, Any] = {"add": np.add, "sub": np.subtract, "subtract": np.subtract, "pow": np.power}
_OPERATORS |= {"mul": np.multiply, "multiply": np.multiply} | dict.fromkeys(("div", "divide", "truediv"), np.divide)


@dataclass(frozen=True)
class _Index:
    """Stands in for a frame's index, which can only be handed on."""

    real: pd.Index


class Traced(StandIn):
    """Stands in for an array, a frame or a series. Each method `_do_x` is the method `x` of those."""

    def _as_array(self, function: Callable[..., Any], dtype: Any = None) -> Traced:
        found = self._view(np.asarray(self._real))
        outputs = found._outputs if dtype is None else found._do_astype(dtype)._outputs
        return (self._view if function is np.asarray else self._new)(function(self._real, dtype), outputs)

    def _as_frame(self, data: Any, index: Any = None, columns: Any = None) -> Traced:
        parts = list(data.values()) if type(data) is dict else [data]
        if not all(type(part) is Traced for part in parts) or not (index is None or type(index) is _Index):
            raise Untraceable("uses a table of its own")
        has_index = [not isinstance(part._real, np.ndarray) for part in parts]
        if (self._run.has_index and index is None and not any(has_index)) or (
            columns is not None and (type(data) is dict or any(has_index))
        ):
            raise Untraceable("makes a frame without its table's index")
        real = pd.DataFrame(
            {k: real_of(v) for k, v in data.items()} if type(data) is dict else data._real,
            index and index.real,
            columns,
        )
        return (self._new if type(data) is dict else self._view)(
            real, [output for part in parts for output in part._known()]
        )

    def __array_function__(self, function: Any, types: Any, arguments: tuple, options: dict[str, Any]) -> Traced:
        first, rest = arguments[0] if arguments else (), arguments[1:]
        name = {"amin": "min", "amax": "max", "around": "round"}.get(function.__name__, function.__name__)
        is_numpy = function is getattr(np, function.__name__, None)
        if first is self and is_numpy and name in ("clip", "round"):
            names = {"a_min": "min", "a_max": "max"}
            return self._method(name, *rest, **{names.get(key, key): value for key, value in options.items()})
        if first is self and is_numpy and name in _ALONG_ROW[:5]:
            return self._method(name, *rest, **options)
        if first is self and function is np.nan_to_num and not rest and options.keys() <= {"nan", "posinf", "neginf"}:
            for value in options.values():
                self._constants(value, by_column=False)
            found = self._after(function(self._real, **options), Effect(MONOTONE))
            return found._by(name, partial(numpy_formulas.nan_to_num, **options), self)
        if first is self and function in (np.zeros_like, np.ones_like, np.full_like) and options.keys() <= {"dtype"}:
            value = rest[0] if function is np.full_like else 1.0 * (function is np.ones_like)
            return self._filled(function(self._real, *rest, **options), value)
        if function is np.select:
            return self._selected(*arguments, **options)
        if function is np.where and len(arguments) == 3:
            return self._joined(np.where(*map(real_of, arguments)), "where", arguments, numpy_formulas.where)
        is_flat = len(self._real.shape) == 1
        is_stack = function is np.column_stack or (function is np.hstack and not is_flat)
        is_joined = function is np.concatenate and not is_flat and [*rest, *options.values()] in ([1], [-1])
        if ((is_stack and not options) or is_joined) and all(type(part) is Traced for part in first):
            return self._side_by_side(first, lambda parts: function(parts, *rest, **options))
        raise Untraceable(f"calls {function.__name__}")

    def _filled(self, real: Any, value: Any) -> Traced:
        """A table of this one's shape that has one value throughout."""
        each = self._constants(value, by_column=False)
        found = self._after(real, Effect(BINNED))
        return found._by("cast", lambda dtype, x: numpy_formulas.cast(dtype, terms.number(x)), each)

    def _selected(self, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
        """`np.select` is one `np.where` inside another, once all its choices are in the dtype of its result."""
        if not all(type(condition) is Traced for condition in condlist):
            raise Untraceable("uses a table of its own")
        dtype = np.select(list(map(real_of, condlist)), list(map(real_of, choicelist)), real_of(default)).dtype
        *choices, found = (
            x._as_array(np.asarray, dtype) if type(x) is Traced else np.asarray(x).astype(dtype)[()]
            for x in (*choicelist, default)
        )
        for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
            found = np.where(condition, choice, found)
        return found

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array"):
            raise Untraceable("converts its table, as np.asarray does")
        if not hasattr(self._real, name):
            raise AttributeError(name)
        if name in ("columns", "ndim"):
            return getattr(self._real, name)
        if name == "values":
            return self._view(self._real.values)
        if name == "index":
            return _Index(self._real.index)
        if name in ("loc", "iloc"):
            return _ByLabel(self) if name == "loc" else _ByPosition(self)
        if hasattr(Traced, f"_do_{name}") or name in (*_ALONG_ROW, *_OPERATORS):
            return partial(self._method, name)
        if isinstance(self._real, pd.DataFrame) and name in self._real.columns and not hasattr(pd.DataFrame, name):
            return self[name]
        raise Untraceable(f"uses `{name}`")

    def _method(self, name: str, *arguments: Any, **options: Any) -> Traced:
        try:
            if name in (*_ALONG_ROW, *_OPERATORS):
                return (self._along_row if name in _ALONG_ROW else self._operator)(name, *arguments, **options)
            return getattr(self, f"_do_{name}")(*arguments, **options)
        except TypeError:
            raise Untraceable(f"uses `{name}` with other options than the plain ones") from None

    def _operator(self, name: str, other: Any, axis: Any = None) -> Traced:
        """A method of pandas such as `div`. With axis 0, a series stands for each column of a frame."""
        if axis in (0, "index"):
            if type(other) is not Traced:
                self._constants(other, by_column=False)
            elif isinstance(self._real, pd.DataFrame) and isinstance(other._real, pd.Series):
                spread = pd.concat([other._real] * len(self._outputs), axis=1).set_axis(self._real.columns, axis=1)
                other = self._new(spread, other._known() * len(self._outputs))
        return _OPERATORS[name](self, other)

    def _do_abs(self) -> Traced:
        return abs(self)

    def _do_apply(self, function: Any) -> Traced:
        if not isinstance(function, np.ufunc):
            raise Untraceable("uses `apply` with a function of its own")
        return function(self)

    def _do_assign(self, **columns: Any) -> Traced:
        found = self._do_copy()
        for name, value in columns.items():
            found[name] = value(found) if type(value) is not Traced and callable(value) else value
        return found

    def _do_astype(self, dtype: Any) -> Traced:
        if not isinstance(dtype, dict):
            return self._after(self._real.astype(dtype), numpy_steps.of_cast(dtype))._by(
                "cast", numpy_formulas.cast, self
            )
        return self._do_assign(**{name: self[name]._do_astype(own) for name, own in dtype.items()})

    def _do_clip(self, *limits: Any, axis: Any = None, **named: Any) -> Traced:
        if len(limits) > 2 or named.keys() - {"lower", "upper", "min", "max"}:
            raise TypeError
        given = dict(zip(("lower", "upper"), limits, strict=False)) | named
        ends = []
        for keys, endless in ((("lower", "min"), -np.inf), (("upper", "max"), np.inf)):
            limit = next((given[key] for key in keys if given.get(key) is not None), endless)
            ends.append(self._constants(limit, by_column=axis in (1, "columns") or isinstance(self._real, np.ndarray)))
        if isinstance(self._real, np.ndarray) or not named.keys() & {"min", "max"}:
            real = self._real.clip(*limits, **named, **{"axis": axis} if axis else {})
        else:
            real = np.clip(self._real, given.get("lower", given.get("min")), given.get("max"))
        return self._after(real, Effect(MONOTONE))._by("clip", numpy_formulas.clip, self, *ends)

    def _do_copy(self) -> Traced:
        return self._new(self._real.copy(), self._known())

    def _do_drop(self, labels: Any = None, *, axis: Any = 0, columns: Any = None, errors: str = "raise") -> Traced:
        if labels is not None and axis not in (1, "columns"):
            raise Untraceable("picks rows")
        return self[list(self._real.drop(columns=columns if labels is None else labels, errors=errors).columns)]

    def _do_fillna(self, value: Any) -> Traced:
        if type(value) is not Traced and isinstance(value, dict | pd.Series) and isinstance(self._real, pd.DataFrame):
            return self._do_assign(**{n: self[n]._do_fillna(value[n]) for n in self._real.columns if n in value})
        if type(value) is Traced:
            return self._joined(self._real.fillna(value._real), "fill", [self, value], numpy_formulas.fill)
        self._constants(value, by_column=False)
        return self._after(self._real.fillna(value), Effect(FILLED))._by("fill", numpy_formulas.fill, self, value)

    def _do_isin(self, values: Iterable[Any]) -> Traced:
        if type(values) not in (list, tuple, set):
            raise TypeError
        return self._after(self._real.isin(values), Effect(UNKNOWN))

    def _do_isna(self) -> Traced:
        return self._after(self._real.isna(), Effect(BINNED))._by("isnan", numpy_formulas.of_ufunc("isnan"), self)

    def _do_notna(self) -> Traced:
        return ~self._do_isna()

    _do_isnull, _do_notnull = _do_isna, _do_notna

    def _do_map(self, mapping: dict) -> Traced:
        if type(mapping) is not dict:
            raise Untraceable("uses `map` with a function of its own")
        return self._after(self._real.map(mapping), Effect(UNKNOWN))

    def _do_mask(self, condition: Any, other: Any = np.nan) -> Traced:
        return self._joined(
            self._real.mask(real_of(condition), real_of(other)), "where", [condition, other, self], numpy_formulas.where
        )

    def _do_replace(self, old: Any, *new: Any) -> Traced:
        if len(new) != (type(old) is not dict) or any(type(part) is Traced for part in (old, *new)):
            raise TypeError  # with no new value, pandas 2 takes one from the row before
        real = self._real.replace(old, *new)
        olds = list(old) if type(old) in (dict, list, tuple) else [old]
        news = (
            list(old.values()) if not new else list(new[0]) if type(new[0]) in (list, tuple) else [new[0]] * len(olds)
        )
        if not all(map(numpy_formulas.is_number, [*olds, *news])):
            return self._after(real, Effect(UNKNOWN))
        # Each number that is replaced becomes a piece of its own, and the others stay as they are.
        effects = [
            Effect(MONOTONE, olds)
            if own.kind == "f"
            else Effect(UNKNOWN)
            if any(map(np.isfinite, olds))
            else Effect(FILLED)
            for own in dtypes_of(self._real)
        ]
        formula = partial(numpy_formulas.replaced, new=dict(zip(map(float, olds), map(float, news), strict=True)))
        return self._after(real, effects)._by("replace", lambda dtype, x, *_: formula(dtype, x), self, *news)

    def _do_reshape(self, *shape: Any) -> Traced:
        if shape not in ((-1, 1), ((-1, 1),)) or len(self._outputs) != 1:
            raise TypeError
        return self._view(self._real.reshape(-1, 1))

    def _do_round(self, decimals: int = 0) -> Traced:
        found = self._after(self._real.round(int(decimals)), Effect(MONOTONE))
        return found._by("round", lambda dtype, x: terms.rounded(x, int(decimals), dtype), self)

    def _do_rename(self, name: str | None = None, *, columns: dict | None = None) -> Traced:
        if not (type(name) is str or (name is None and type(columns) is dict)):
            raise TypeError
        return self._view(self._real.rename(name) if columns is None else self._real.rename(columns=columns))

    def _do_to_frame(self, *name: Any) -> Traced:
        return self._view(self._real.to_frame(*name))

    def _do_to_numpy(self, dtype: Any = None) -> Traced:
        found = self._view(self._real.to_numpy())
        return found if dtype is None else self._view(self._real.to_numpy(dtype), found._do_astype(dtype)._outputs)

    def _do_where(self, condition: Any, other: Any = np.nan) -> Traced:
        return self._joined(
            self._real.where(real_of(condition), real_of(other)),
            "where",
            [condition, self, other],
            numpy_formulas.where,
        )

    def _positions(self, key: Any) -> list[int]:
        """The columns that a key picks. A new one is after the last. A key that picks rows is refused."""
        if key is Ellipsis:
            return list(range(len(self._outputs)))
        if isinstance(self._real, pd.DataFrame) and type(key) is not Traced and isinstance(key, str | list | pd.Index):
            names = [key] if isinstance(key, str) else list(key)
            if all(isinstance(name, str) for name in names):
                return [list(dict.fromkeys([*self._real.columns, *names])).index(name) for name in names]
        if isinstance(self._real, np.ndarray) and self._real.ndim == 2 and type(_columns_of(key)) in (int, list, slice):
            return np.ravel(np.arange(len(self._outputs))[_columns_of(key)]).tolist()
        raise Untraceable("picks rows")

    def __getitem__(self, key: Any) -> Traced:
        if isinstance(self._real, np.ndarray) and self._real.ndim == 1 and _columns_of(key) is None:
            return self._do_reshape(-1, 1)
        positions, real = self._positions(key), self._real[key]
        found = self._view(real, [self._known()[j] for j in positions])
        vars(found).update(_place=(self, positions))
        return found

    def __setitem__(self, key: Any, value: Any) -> None:
        positions = self._positions(key)
        if type(value) in (bool, int, float) and type(key) is str:
            numbers = [name for name, dtype in self._real.dtypes.items() if dtype.kind in "fiu"]
            if numbers:  # the new column counts as a function of the first of them
                value = self[numbers[0]]._filled(pd.Series(value, self._real.index), value)
        if type(value) is not Traced or len(value._outputs) != len(positions):
            raise Untraceable("uses a table of its own")
        parent, place = vars(value).get("_place", (None, None))
        if self._stale_by is value and parent is self and place == positions:  # as in X["a"] /= 2
            vars(self).update(_stale_by=None)
        outputs, written = dict(enumerate(self._known())), value
        if isinstance(self._real, np.ndarray):  # an array casts what is written to its own dtype
            written = value._after(value._real, numpy_steps.of_cast(self._real.dtype))
            if (plain := plain_dtype(self._real.dtype)) is not None:
                written._by("cast", lambda _, x: numpy_formulas.cast(plain, x), value)
        outputs |= dict(zip(positions, written._known(), strict=True))
        if key is Ellipsis and not isinstance(self._real, np.ndarray):
            vars(self).update(_real=value._real)
        else:
            self._real[key] = value._real
        for view in self._views:
            if view is not self and view._stale_by is not self:  # a view with two writers gets itself, and stays stale
                vars(view).update(_stale_by=self if view._stale_by is None else view)
        vars(self).update(_outputs=[outputs[j] for j in sorted(outputs)], _is_written=True)

    def _refuse(self, *arguments: Any, **options: Any) -> Any:
        raise Untraceable("looks at the values")

    __array__ = __bool__ = __float__ = __int__ = __index__ = __iter__ = __len__ = __setattr__ = _refuse
    __contains__ = __repr__ = __delitem__ = _refuse


def _columns_of(key: Any) -> Any:
    """What follows the comma in [:, columns]."""
    if not (type(key) is tuple and len(key) == 2 and type(key[0]) is slice and key[0] == slice(None)):
        raise Untraceable("picks rows")
    return key[1]


@dataclass(frozen=True)
class _ByLabel:
    """`loc`, for whole columns."""

    frame: Traced

    def __getitem__(self, key: Any) -> Traced:
        return self.frame[_columns_of(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is tuple and len(key) == 2 and type(key[0]) is Traced and type(key[1]) is str:
            rows, name = key
            self.frame[name] = self.frame[name].mask(rows, value)
        else:
            self.frame[_columns_of(key)] = value


@dataclass(frozen=True)
class _ByPosition:
    """`iloc`, for reading whole columns."""

    frame: Traced

    def __getitem__(self, key: Any) -> Traced:
        if type(_columns_of(key)) not in (int, list, slice):
            raise Untraceable("picks rows")
        known = self.frame._known()
        positions = np.ravel(np.arange(len(known))[key[1]]).tolist()
        return self.frame._view(self.frame._real.iloc[key], [known[j] for j in positions])
