"""LightGBM, read from its text model."""

import re
from collections.abc import Hashable
from functools import cache
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

from paperlib.data.features import Column, is_numeric
from paperlib.data.frames import ArraySource, ArrowSource, Source, SparseSource, source_of
from paperlib.ensemble import LOGISTIC, ONE_VS_ALL, SOFTMAX, Tree, Trees, join
from paperlib.importers.boosters import SOFTMAX_DOUBT, check_classifier, codes_up_to, valid_codes, with_categories
from paperlib.importers.cutoffs import cut_at_half
from paperlib.importers.fields import check_fields, check_lightgbm_fields
from paperlib.importers.predictor import Import, Predictor, Reading
from paperlib.importers.splits import bits, missing_band, subset, through_float32

ZERO = float(np.float32(1e-35))  # LightGBM reads anything up to this size as 0
_UNDER_ZERO = float(np.nextafter(-ZERO, -1))
_LINKS = {
    **dict.fromkeys(("binary", "cross_entropy", "cross_entropy_lambda"), LOGISTIC),
    **{"multiclass": SOFTMAX, "multiclassova": ONE_VS_ALL},
}
# One sigmoid for each class ties sooner than a softmax, the larger the margins. This covers margins up to about 20.
_DOUBTS = {"multiclass": SOFTMAX_DOUBT[np.float64], "multiclassova": 1e-7}
# The bits of a node's decision_type.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_READS_ARROW = tuple(map(int, lightgbm.__version__.split(".")[:2])) >= (4, 7)  # before, an estimator made it an array
_ARROW_TYPES = r"U?Int(8|16|32|64)|Float(32|64)|Boolean"


def from_lightgbm(model: Any, X: Any) -> Import:
    bare = isinstance(model, lightgbm.Booster)
    if not bare:
        check_classifier(model, lightgbm.LGBMClassifier)
        if str(model.get_params().get("pred_early_stop")).lower() in ("true", "+", "1"):
            raise TypeError(
                "This LightGBM model has pred_early_stop, so its answer is not the sum of all its trees. "
                "Turn that off, for the audit and in use: model.set_params(pred_early_stop=False)."
            )
    booster = model if bare else model.booster_
    text = booster.model_to_string()  # like predict, it stops at the best iteration
    blocks = re.split(r"\nTree=\d+\n", text.partition("\nend of trees")[0])
    header, *fields = [dict(line.partition("=")[::2] for line in block.split("\n")) for block in blocks]
    objective = header.get("objective", "custom").split()[0]
    if objective not in (*_LINKS, "custom"):
        raise TypeError(f"This LightGBM model has the objective {objective}, so it is a regressor or a ranker.")
    if not fields:
        raise ValueError("This LightGBM model has no trees.")
    check_lightgbm_fields(header, fields)

    link = _softplus if objective == "cross_entropy_lambda" else None

    @cache
    def trees_for(rounds_to_zero: bool) -> Trees:
        trees = _trees(header, fields, _UNDER_ZERO if rounds_to_zero else -ZERO)
        return cut_at_half(trees, link) if trees.link == LOGISTIC and objective != "custom" else trees

    columns, categoricals, n_codes = _columns(header, text, booster.pandas_categorical or [], X)
    predictor = Predictor(
        model,
        np.arange(max(2, int(header["num_tree_per_iteration"]))) if bare else model.classes_,
        columns,
        named=[column.name for column in columns] != [f"Column_{j}" for j in range(len(columns))],
        gives="margins" if objective == "custom" else "probabilities" if bare else "labels",
        categoricals=categoricals,
        link=link,
    )

    def build(source: Source | None) -> Reading:
        trees = trees_for(_rounds_to_zero(source, bare))
        if source is not None and _is_narrowed(source, bare):
            trees = trees._replace(nodes=trees.nodes.copy())
            trees.nodes["threshold"] = through_float32(trees.nodes["threshold"])
        return with_categories(trees, predictor, source, n_codes, _as_code)

    def declines(source: Source) -> bool:
        """An Arrow column of a type that it does not know can end the process."""
        if not isinstance(source, ArrowSource):
            return False
        return not all(re.fullmatch(_ARROW_TYPES, str(dtype)) for dtype in source.wrapped.schema.values())

    return Import(predictor, build, declines)


def _rounds_to_zero(source: Source | None, bare: bool) -> bool:
    """Whether -ZERO itself is read as 0. It is, except in compressed rows and in Arrow's columns."""
    if isinstance(source, SparseSource):
        return bool(source.X.format == "csc")
    return not (isinstance(source, ArrowSource) and (bare or _READS_ARROW))


def _is_narrowed(source: Source, bare: bool) -> bool:
    """LightGBM turns an array that is not of floats into float32. An estimator first turns objects into float64."""
    if isinstance(source, ArrowSource) and not (bare or _READS_ARROW):
        source = ArraySource(source.X)
    return isinstance(source, ArraySource) and source.X.dtype.kind in ("iuO" if bare else "iu")


def _as_code(numbers: np.ndarray) -> np.ndarray:
    return valid_codes(np.trunc(numbers))


def _softplus(trees: Trees, scores: np.ndarray) -> np.ndarray:
    """What cross_entropy_lambda gives as a probability."""
    second = np.log1p(np.exp(scores / trees.divisor))
    return np.column_stack([1 - second, second])


def _trees(header: dict[str, str], fields: list[dict[str, str]], negative: float) -> Trees:
    """`negative` is the largest number that counts as being under 0."""
    objective, *options = header.get("objective", "custom").split()
    settings = dict(option.partition(":")[::2] for option in options)
    width = int(header["num_tree_per_iteration"])
    return join(
        [_tree(tree, t % width + (width == 1), negative) for t, tree in enumerate(fields)],
        np.zeros(max(width, 2)),
        _LINKS.get(objective, LOGISTIC if width == 1 else SOFTMAX),
        slope=float(settings.get("sigmoid", 1)),
        divisor=len(fields) // width if "average_output" in header else 1,
    )._replace(doubt=(_DOUBTS.get(objective, 0.0), 0.0))


def _columns(
    header: dict[str, str], text: str, stored: list[list], X: Any
) -> tuple[tuple[Column, ...], dict[Hashable, pd.Index], dict[int, int]]:
    """The columns, the categories of those that were pandas categoricals, and how many codes each set can have."""
    names, infos = header["feature_names"].split(" "), header["feature_infos"].split(" ")
    columns, n_codes = [Column(name, allows_infinite=True) for name in names], {}
    for j, info in enumerate(infos):
        if info != "none" and not info.startswith("["):
            columns[j] = Column(names[j], codes_up_to(max(map(int, info.split(":")))), allows_unseen=True)
            n_codes[j] = len(columns[j].categories or ())
    recoded = dict(zip(_categorical_positions(names, text, len(stored), X), stored, strict=False))
    for j, categories in recoded.items():
        columns[j] = Column(names[j], tuple(categories), allows_unseen=True)
    return tuple(columns), {names[j]: pd.Index(categories) for j, categories in recoded.items()}, n_codes


def _categorical_positions(names: list[str], text: str, count: int, X: Any) -> list[int]:
    """It stores the categories of each pandas categorical in turn, but not which columns those were."""
    if not count:
        return []
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]", text, re.MULTILINE)
    guesses = [sorted(map(int, declared[1].split(","))) if declared else []]
    if X is not None and (source := source_of(X)).named:
        spelt = [str(name).replace(" ", "_") for name in source.names]
        at = [j for j, name in enumerate(spelt) if name in names]
        worded = {spelt[j] for j, dtype in zip(at, source.frame(at).dtypes, strict=True) if not is_numeric(dtype)}
        guesses.insert(0, [j for j, name in enumerate(names) if name in worded])
    for guess in guesses:
        if len(guess) == count:
            return guess
    if X is not None and not source.named and is_numeric(source.X.dtype):
        return []  # an array holds the codes themselves
    raise ValueError(
        "This LightGBM model does not record which of its columns were pandas categoricals. "
        "Pass a DataFrame in which the same columns are: as_ensemble(model, X)."
    )


def _tree(fields: dict[str, str], output: int, negative: float) -> Tree:
    def read(key: str, dtype: Any = np.int64) -> np.ndarray:
        return np.array(fields.get(key, "").split(), dtype)

    feature, threshold, kind = read("split_feature"), read("threshold", float), read("decision_type")
    if (kind >= 12).any():
        check_fields("LightGBM", [f"decision_type={kind.max()}"], "")
    missing_left = np.where(kind & (_ZERO_IS_MISSING | _NAN_IS_MISSING), kind & _DEFAULT_LEFT > 0, threshold >= 0)
    missing_left &= kind & _CATEGORICAL == 0
    words, bounds, subsets = read("cat_threshold", "<u4"), read("cat_boundaries"), {}
    for n in np.flatnonzero(kind & _CATEGORICAL).tolist():
        start, end = bounds[int(threshold[n]) :][:2]
        subsets[n] = subset(bits(words[start:end]))
    threshold = np.where(abs(threshold) <= ZERO, np.where(threshold < 0, negative, ZERO), threshold)

    # Its leaves are numbered apart, as ~leaf. Here they follow the splits.
    leaves = read("leaf_value", float)
    left, right = (
        np.where(child < 0, len(feature) + ~child, child) for child in map(read, ("left_child", "right_child"))
    )
    none = np.full(len(leaves), -1)
    arrays = (np.append(array, none) for array in (feature, threshold, left, right, missing_left))
    tree = Tree._make([*arrays, np.append(np.zeros(len(feature)), leaves), output, subsets])
    zero_is_missing = np.append(kind & _ZERO_IS_MISSING > 0, np.zeros(len(leaves), bool))
    return missing_band(tree, zero_is_missing, _UNDER_ZERO, ZERO) if zero_is_missing.any() else tree
