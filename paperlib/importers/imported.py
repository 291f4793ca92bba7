"""An ensemble that stands for a model of the user's, and is made anew for each form of table."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from paperlib.data.frames import ArraySource, PandasSource, Source, SparseSource, source_of
from paperlib.data.table import Table, locate
from paperlib.ensemble import Ensemble
from paperlib.importers.cutoffs import with_cutoff
from paperlib.importers.predictor import Import, Predictor, Reading
from paperlib.importers.splits import absent_as_missing, on_columns

WIDE = 10_000_000  # cells, past which only the columns that the trees split on are read from a sparse matrix
KEPT_FORMS = 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Imported(Ensemble):
    """`trees` and `columns` are right for tables of this `form`, or without one for a table like the training table."""

    predictor: Predictor
    importer: Callable[[Any, Any], Import]
    form: Hashable = None
    used: tuple[int, ...] | None = None  # where its columns are in a wide sparse matrix

    def read(self, X: Any, also: Iterable[Hashable] = ()) -> Table:
        return Table.of(X, self.columns, named=self.named, also=also, at=self.used)

    def replay(self, table: Table) -> np.ndarray:
        return self.predictor.labels(table)

    def meet(self, X: Any, also: Iterable[Hashable] = (), cutoff: float | None = None) -> tuple["Imported", Table]:
        source, cutoff = source_of(X), self.predictor.cutoff if cutoff is None else cutoff
        made: list[Imported] = self.derived.setdefault("forms", [])
        for ensemble in (self, *made):
            if ensemble.form == source.form and ensemble.predictor.cutoff == cutoff:
                with suppress(ValueError):  # such as a category that it was not made for
                    return ensemble, ensemble.read(source, also)
        ensemble = build(self.importer, self.original(source), source, cutoff)
        made[:] = [ensemble, *made[: KEPT_FORMS - 1]]
        return ensemble, ensemble.read(source, also)

    def original(self, X: Any) -> Import:
        """The import that this was built from. A pickle does not hold it, so then the model is read again."""
        if "import" not in self.derived:
            found = self.importer(self.predictor.model, X)
            # A bare booster may have been given its estimator's classes.
            self.derived["import"] = found._replace(predictor=replace(found.predictor, classes=self.classes_))
        return self.derived["import"]


def build(
    importer: Callable[[Any, Any], Import], found: Import, X: Any, cutoff: float | None, *, convert: bool = False
) -> Imported:
    """The ensemble for tables like `X`. With `convert`, the model always gets them in the dtypes of its training."""
    source = None if X is None else source_of(X)
    predictor, handed = found.predictor, None
    if source is None or source.named:
        predictor = replace(predictor, columns=tuple(c for c in predictor.columns if c.name not in found.optional))
    if source is not None:
        handed = source.select(locate(source, predictor.columns, predictor.named))
        if not convert and _takes(found, predictor, handed):
            predictor = replace(predictor, takes=source.form)
        else:
            handed = source_of(predictor.as_trained(handed))
    trees, columns = found.build(handed)
    used = None
    if isinstance(handed, SparseSource):
        if found.absent_is_missing:
            trees, columns = absent_as_missing(trees, columns, np.arange(len(columns)))
        if len(handed) * len(columns) > WIDE:
            (trees, columns), used = _without_idle_columns(Reading(trees, columns))
    if cutoff is not None:
        trees, predictor = with_cutoff(trees, predictor.link, cutoff), replace(predictor, cutoff=cutoff)
    about: dict[str, Any] = {"predictor": predictor, "importer": importer, "form": source and source.form, "used": used}
    ensemble = Imported(trees, columns, predictor.classes, predictor.named, **about)
    ensemble.derived["import"] = found
    return ensemble


def under_other_names(
    importer: Callable[[Any, Any], Import], found: Import, X: Any, own_names: Mapping[Any, Any], cutoff: float | None
) -> Imported:
    """The ensemble for a pandas frame that we have read from a file, and whose columns the model calls `own_names`.

    Such a frame's dtypes are ours and not the user's, so the model gets it in the dtypes of its training.
    """
    ensemble = build(importer, found, X.rename(columns=own_names), cutoff, convert=True)
    ours = {own: name for name, own in own_names.items()}
    columns = tuple(replace(column, name=ours.get(column.name, column.name)) for column in ensemble.columns)
    return replace(ensemble, columns=columns, form=source_of(X).form)


def _takes(found: Import, predictor: Predictor, source: Source) -> bool:
    """Whether the model's own predict takes the table as it stands. Every model takes plain numbers."""
    if found.declines(source):
        return False
    if isinstance(source, ArraySource | PandasSource) and not (found.has_steps or predictor.categoricals):
        dtypes = source.dtypes if isinstance(source, PandasSource) else [source.X.dtype]
        names = [column.name for column in predictor.columns]
        is_plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes)
        has_categories = any(column.categories is not None for column in predictor.columns)
        if is_plain and not has_categories and (not source.named or source.names.tolist() == names):
            return True
    with suppress(ValueError):
        predictor.answer(source.X)
        return True
    return False


def _without_idle_columns(reading: Reading) -> tuple[Reading, tuple[int, ...]]:
    trees, columns = reading
    used = np.union1d(trees.nodes["feature"], [0])
    used = used[used >= 0]
    narrow = on_columns(trees, np.searchsorted(used, np.arange(len(columns))))
    return Reading(narrow, tuple(columns[j] for j in used)), tuple(used.tolist())
