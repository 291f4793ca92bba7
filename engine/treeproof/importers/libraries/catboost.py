"""CatBoost, read from its JSON model.

It splits on a number, on one category, or on a *counter* (a CTR): a statistic of the training rows that share a
category, or a combination of categories and of other splits. A split on a counter is worked out for all the table's
categories, and becomes a diagram of ordinary splits. The model keeps only its categories' hashes, and not their names.
"""

import json
import math
import re
import struct
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.exceptions import NotFittedError

from treeproof.errors import UnsupportedModelError
from treeproof.importers.libraries.integrity import check_fields
from treeproof.importers.predictor import ParsedModel, Predictor
from treeproof.model import links
from treeproof.model.diagrams import DiagramAxis, Sets, by_table, substituted
from treeproof.model.splits import TreesAndColumns, through_float32
from treeproof.model.trees import LOGISTIC, ONE_VS_ALL, SOFTMAX, VALUE, SingleTree, join, pad_sets, rounding_error
from treeproof.tables.column import Column
from treeproof.tables.frames import ArrowSource, Source

STAND_IN = -1.23456785e38  # for a border of minus infinity in an export; it is a float32 that no table holds
FIELDS = {
    "model": "ctr_data features_info model_info oblivious_trees scale_and_bias trees",
    "features_info": "cat_features_hash categorical_features ctrs float_features",
    "float_features": """borders feature_id feature_index feature_name flat_feature_index has_nans
        nan_value_treatment""",
    "categorical_features": "feature_id feature_index feature_name flat_feature_index string_values values",
    "ctrs": "borders ctr_type elements identifier prior_denomerator prior_numerator scale shift target_border_idx",
}
MAX_COMBINATIONS = 50_000_000  # of the categories that one counter reads
LINKS = {"Logloss": LOGISTIC, "CrossEntropy": LOGISTIC, "Focal": LOGISTIC, "MultiClass": SOFTMAX}
LINKS["MultiClassOneVsAll"] = ONE_VS_ALL
_COUNTERS = "BinarizedTargetMeanValue Borders Buckets Counter FeatureFreq FloatTargetMeanValue"
_MULTIPLIER = np.uint64(0x4906BA494954CB65)  # with which CatBoost combines hashes
READS_TEXT = "This CatBoost model reads text or embeddings. Only numbers and categories are supported."
_SHARED_TABLES = (
    "This CatBoost model has several counters of one type on one column, and CatBoost's JSON keeps the table of only "
    "one. That comes of sum_models with 'KeepAllTables', or of counters that differ only in TargetBorderCount. Sum "
    "with the default policy, put the models in a VotingClassifier or VotingRegressor, or train with one such count."
)
Json = dict[str, Any]


def parse(model: Any, X: Any) -> ParsedModel:
    import catboost

    if not model.is_fitted():
        raise NotFittedError(f"This {type(model).__name__} is not fitted yet.")
    if isinstance(model, catboost.CatBoostRanker):
        raise UnsupportedModelError("CatBoostRanker is a ranker. Only classifiers and regressors are supported.")
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise UnsupportedModelError(READS_TEXT)
    saved = _exported(model)
    check_known_fields(saved)
    if saved.get("ctr_data") and _count_tables(model) != len(saved["ctr_data"]):
        raise UnsupportedModelError(_SHARED_TABLES)
    info, (scale, bias) = saved["features_info"], saved["scale_and_bias"]
    predictor, link = _predictor(model, saved)
    width, expected = width_of(saved), len(predictor.classes) if link in (SOFTMAX, ONE_VS_ALL) else 1
    if width != expected:
        raise UnsupportedModelError(
            f"This CatBoost model has {width} outputs, where {expected} was expected. Several targets, "
            "uncertainties, and classes that it has not seen are not supported."
        )
    cut = logit(model.get_probability_threshold()) if predictor.returns == "labels" and link == LOGISTIC else 0.0
    base = bias or [0.0] * width

    def trees_for(source: Source | None) -> TreesAndColumns:
        columns = _with_categories(predictor.columns, source)
        hashes = [
            _hashes(columns[f["flat_feature_index"]].categories or [""]) for f in features_of(info, "categorical")
        ]
        sets = Sets()
        diagrams = list(_diagrams(saved, hashes, sets))
        sizes = np.array([len(diagram) for diagram in diagrams])
        if "oblivious_trees" in saved:
            each = [_symmetric_tree(tree, sizes) for tree in saved["oblivious_trees"]]
        else:
            each = [asymmetric_tree(tree) for tree in saved["trees"]]
        is_one = len(base) == 1
        each = [tree._replace(value=scale * tree.value, output=int(is_one)) for tree in each]
        trees = join(each, [cut, *base] if is_one else base, link)
        splits = np.flatnonzero(trees.nodes["feature"] >= 0)  # so far, each has the number of its diagram there
        trees = substituted(trees, splits, trees.nodes["feature"][splits], diagrams)
        # CatBoost adds the bias last, and several trees at a time.
        return trees._replace(sets=pad_sets(sets.rows), tie_tolerance=(rounding_error(trees),) * 2), columns

    return ParsedModel(predictor, trees_for, must_convert=_has_arrow_categoricals)


def _has_arrow_categoricals(source: Source) -> bool:
    """CatBoost ends the process on a Polars Categorical."""
    dtypes = source.wrapped.schema.values() if isinstance(source, ArrowSource) else ()
    return any(str(dtype).startswith("Categorical") for dtype in dtypes)


def _count_tables(model: Any) -> int | None:
    """The number of its counters' tables. The .cbm format has it after a mark, the trees' size and the trees."""
    import catboost

    try:
        content = model._serialize_model()
    except catboost.CatBoostError:  # it cannot even write tables that it has merged under one key
        return None
    return struct.unpack_from("<I", content, 8 + struct.unpack_from("<I", content, 4)[0])[0]


def _exported(model: Any, **options: Any) -> Json:
    if not options and any(-np.inf in borders for borders in model.get_borders().values()):
        model = type(model)().load_model(blob=with_finite_borders(bytes(model._serialize_model())))
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(path := str(Path(folder, "model.json")), format="json", **options)
        return read_export(Path(path).read_bytes())


def with_finite_borders(content: bytes) -> bytes:
    """A .cbm file that CatBoost can export. It can learn a border of minus infinity, but cannot write one."""
    size = min(int.from_bytes(content[4:8], "little"), len(content) - 8)
    trees = np.frombuffer(content[8 : 8 + size - size % 4], "<f4").copy()
    trees[trees == -np.inf] = STAND_IN
    return content[:8] + trees.tobytes() + content[8 + trees.nbytes :]


def read_export(text: bytes) -> Json:
    """The model in CatBoost's JSON, with minus infinity back in the place of its stand-in."""
    return json.loads(re.sub(rb"-1\.2345678\d*e\+38", b"-Infinity", text))


def features_of(info: Json, kind: str) -> list[Json]:
    return info.get(f"{kind}_features") or []


def loss_of(saved: Json) -> str:
    return saved["model_info"].get("params", {}).get("loss_function", {}).get("type", "")


def width_of(saved: Json) -> int:
    """How many numbers a leaf has."""
    if trees := saved.get("oblivious_trees"):
        return len(trees[0]["leaf_values"]) >> len(trees[0]["splits"] or ())
    return asymmetric_tree(saved["trees"][0]).value.shape[1]


def check_known_fields(saved: Json) -> None:
    info = saved["features_info"]
    check_fields("CatBoost", saved, FIELDS["model"])
    check_fields("CatBoost", info, FIELDS["features_info"])
    for key in info.keys() & FIELDS.keys():
        check_fields("CatBoost", set().union(*info[key] or ()), FIELDS[key])
    check_fields("CatBoost", (counter["ctr_type"] for counter in info.get("ctrs") or ()), _COUNTERS)
    check_fields("CatBoost", (f["nan_value_treatment"] for f in features_of(info, "float")), "AsIs AsFalse AsTrue")
    counters = [json.dumps(counter | {"borders": None}) for counter in info.get("ctrs") or ()]
    if len(set(counters)) < len(counters):
        raise UnsupportedModelError(_SHARED_TABLES)
    if not (saved.get("oblivious_trees") or saved.get("trees")):
        raise ValueError("This CatBoost model has no trees.")


def _predictor(model: Any, saved: Json) -> tuple[Predictor, int]:
    """The predictor, and the trees' link."""
    import catboost

    names, categorical = model.feature_names_, model.get_cat_feature_indices()
    named = names != [str(j) for j in range(len(names))]
    columns = tuple(
        Column(name if named else j, () if j in categorical else None, j not in categorical, True, True)
        for j, name in enumerate(names)
    )
    seen = {
        columns[feature["flat_feature_index"]].name: _seen_categories(saved, k, feature)
        for k, feature in enumerate(features_of(saved["features_info"], "categorical"))
    }
    predictor = Predictor(model, np.empty(0), columns, named, returns="values", link=links.identity, seen=seen)
    link = LINKS.get(loss_of(saved), LOGISTIC if width_of(saved) == 1 else SOFTMAX)  # the default is for a custom loss
    if isinstance(model, catboost.CatBoostClassifier):
        return replace(predictor, classes=np.asarray(model.classes_), returns="labels", link=None), link
    if isinstance(model, catboost.CatBoostRegressor):
        is_exponent = model._get_default_prediction_type() == "Exponent"
        return replace(predictor, link=links.exponential if is_exponent else links.identity), VALUE
    if loss_of(saved) not in LINKS:  # the plain class CatBoost predicts margins, whatever its loss
        return predictor, VALUE
    link = SOFTMAX if link == ONE_VS_ALL else link
    return replace(predictor, classes=np.arange(max(2, width_of(saved))), returns="margins", link=None), link


@dataclass(frozen=True)
class SeenCategories:
    """The categories that a column had in training. Unless a counter lists them, almost any is taken to be one."""

    counted: frozenset[int] | None  # the hashes in a counter of this column alone
    singled_out: tuple[int, ...]  # the hashes of the categories that have one-hot splits
    is_combined: bool = False  # whether a counter reads it together with other columns

    def __contains__(self, category: Any) -> bool:
        if self.counted is not None:
            return bool(self.records([category])[0])
        # A category is new if the model knows it in another letter case.
        cases = [category.lower(), category.upper(), category.capitalize()] if isinstance(category, str) else []
        is_known = self.records([category, *cases])
        return bool(is_known[0] or not is_known.any())

    @property
    def is_complete(self) -> bool:
        """Whether it `records` every category of its training."""
        return self.counted is not None

    @property
    def treats_others_alike(self) -> bool:
        """Whether all unrecorded categories get the same answers, so that their spelling cannot matter."""
        return self.counted is not None or not self.is_combined

    def records(self, categories: Sequence[Any]) -> np.ndarray:
        """Which of these the model has the hash of."""
        hashes = _hashes(categories)
        if self.counted is None:
            return np.isin(hashes, self.singled_out)
        return np.array([key in self.counted for key in _combined(np.zeros(1, np.uint64), hashes).tolist()])


def _seen_categories(saved: Json, k: int, feature: Json) -> SeenCategories:
    element = {"cat_feature_index": k, "combination_element": "cat_feature_value"}
    counters = [counter for counter in saved["features_info"].get("ctrs") or () if element in counter["elements"]]
    alone = next((counter for counter in counters if len(counter["elements"]) == 1), None)
    counted = alone and frozenset(counts_of(saved, alone)[0].tolist())
    return SeenCategories(counted, tuple(feature.get("values", ())), any(len(c["elements"]) > 1 for c in counters))


def _with_categories(columns: Sequence[Column], source: Source | None) -> tuple[Column, ...]:
    """The columns with the categories that the table has, and no others."""
    found = list(columns)
    for j in (j for j, column in enumerate(columns) if column.categories is not None):
        cells = pd.Series([], dtype=object) if source is None else source.frame([j]).iloc[:, 0]
        listed = cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells.dropna().unique()
        found[j] = replace(columns[j], categories=tuple(pd.Series(listed).tolist()), allows_unseen=False)
    return tuple(found)


def _hashes(categories: Sequence[Any]) -> np.ndarray:
    """CatBoost's hash of each category's text, which it gives away when it exports a model together with a table."""
    import catboost

    texts, found = [c if isinstance(c, str) else str(int(c)) for c in categories], dict[str, int]()
    while lacking := [text for text in texts if text not in found]:  # of two with one hash, an export lists only one
        table = catboost.Pool([[0.0, text] for text in lacking], cat_features=[1], thread_count=1)
        listed = _exported(_tiny_model(), pool=table)["features_info"]["cat_features_hash"]
        found |= {entry["value"]: entry["hash"] for entry in listed}
        if found.keys().isdisjoint(lacking):
            raise ValueError(f"CatBoost cannot name the category {lacking[0]!r}. Rename it.")
    return np.array([found[text] for text in texts], np.uint32).view(np.int32)


@cache
def _tiny_model() -> Any:
    import catboost

    model = catboost.CatBoostRegressor(iterations=1, verbose=0, allow_writing_files=False, thread_count=1)
    return model.fit([[0.0, "a"], [1.0, "b"]], [0, 1], cat_features=[1])


def _combined(hashes: np.ndarray, more: np.ndarray) -> np.ndarray:
    """CatBoost's hash of a combination, after one more element is added to it."""
    return np.asarray(_MULTIPLIER * (hashes + _MULTIPLIER * more.astype(np.int64).view(np.uint64)))


def _diagrams(saved: Json, hashes: list[np.ndarray], sets: Sets) -> Iterator[np.ndarray]:
    """A diagram for each `split_index`, in CatBoost's order: numeric borders, one-hot splits, counters' borders."""
    info, both = saved["features_info"], np.array([False, True])
    numbers, categoricals = features_of(info, "float"), features_of(info, "categorical")

    def axis_of(element: Json) -> tuple[DiagramAxis, np.ndarray]:
        """An axis, with what each place on it adds to a combination's hash."""
        if element["combination_element"] == "float_feature":
            number = numbers[element["float_feature_index"]]
            threshold = through_float32(np.array([element["border"]], np.float32).astype(np.float64))[0]
            missing_left = not (number["has_nans"] and number["nan_value_treatment"] == "AsTrue")
            return DiagramAxis(number["flat_feature_index"], threshold, missing_left), both
        j, own = categoricals[element["cat_feature_index"]]["flat_feature_index"], hashes[element["cat_feature_index"]]
        return (
            (DiagramAxis(j, goes_left=own != element["value"]), both) if "value" in element else (DiagramAxis(j), own)
        )

    for k, number in enumerate(numbers):
        for border in number["borders"] or ():
            axis, _ = axis_of({"combination_element": "float_feature", "float_feature_index": k, "border": border})
            yield by_table(both, [axis], sets)
    for feature, own in zip(categoricals, hashes, strict=True):
        yield from (
            by_table(own == value, [DiagramAxis(feature["flat_feature_index"])], sets)
            for value in feature.get("values", ())
        )
    for counter in info.get("ctrs") or ():
        axes, parts = zip(*map(axis_of, counter["elements"]), strict=True)
        if (size := math.prod(map(len, parts))) > MAX_COMBINATIONS:
            raise UnsupportedModelError(
                f"This CatBoost model combines columns whose categories make {size:,} combinations; the limit is "
                f"{MAX_COMBINATIONS:,}. Pass fewer rows at a time, without the categories that they do not have, or "
                "train it with max_ctr_complexity=1."
            )
        combinations = np.zeros((), np.uint64)
        for part in parts:
            combinations = _combined(combinations[..., None], part)
        # The diagram is smallest with the splits last, and the columns of many categories just before them.
        order = sorted(range(len(axes)), key=lambda a: (parts[a] is both, len(parts[a])))
        values = _counter_at(saved, counter, combinations).transpose(order)
        yield from (by_table(values > np.float32(b), [axes[a] for a in order], sets) for b in counter["borders"])


def counts_of(saved: Json, counter: Json) -> tuple[np.ndarray, np.ndarray]:
    """The hashes that a counter has seen, and a row of counts for each."""
    table = saved["ctr_data"][counter["identifier"]]
    cells = np.array(table["hash_map"], object).reshape(-1, table["hash_stride"])
    return np.array([int(text) for text in cells[:, 0]], np.uint64), cells[:, 1:].astype(np.float64)


def _counter_at(saved: Json, counter: Json, combinations: np.ndarray) -> np.ndarray:
    """A counter's value for each hash, in CatBoost's own float32 arithmetic."""
    (known, counts), kind, k = counts_of(saved, counter), counter["ctr_type"], counter["target_border_idx"]
    counts = np.vstack([counts, np.zeros(counts.shape[1])])  # the last row is for what it has not seen
    if kind in ("Counter", "FeatureFreq"):
        hits, total = counts[:, 0], saved["ctr_data"][counter["identifier"]]["counter_denominator"]
    elif kind.endswith("MeanValue"):
        hits, total = counts.T
    else:
        above = counts[:, k + 1 if counts.shape[1] > 2 else 1 :].sum(axis=1)
        hits, total = counts[:, k] if kind == "Buckets" else above, counts.sum(axis=1)
    keys = ("prior_numerator", "prior_denomerator", "shift", "scale")  # so CatBoost spells it
    prior_hits, prior_total, shift, scale = (np.float32(counter[key]) for key in keys)
    with np.errstate(all="ignore"):
        values = ((np.float32(hits) + prior_hits) / (np.asarray(total, np.float32) + prior_total) + shift) * scale
    return values[pd.Index(known).get_indexer(combinations.ravel())].reshape(combinations.shape)


def _symmetric_tree(tree: Json, sizes: np.ndarray) -> SingleTree:
    """All nodes of a level have one split, so the levels can go in any order. The largest diagram goes on top."""
    splits = np.array([split["split_index"] for split in tree["splits"] or ()], np.int64)[::-1]
    depth, order = len(splits), np.argsort(-sizes[splits], kind="stable")
    leaves = np.reshape(tree["leaf_values"], (2,) * depth + (-1,)).transpose([*order, depth]).reshape(2**depth, -1)
    inner = np.arange(2**depth - 1)
    feature = np.append(np.repeat(splits[order], 2 ** np.arange(depth)), np.full(len(leaves), -1))
    left = np.append(2 * inner + 1, np.full(len(leaves), -1))
    value = np.vstack([np.zeros((len(inner), leaves.shape[1])), leaves])
    return SingleTree(feature, np.zeros(len(left)), left, left + 1, np.zeros(len(left), bool), value)


def asymmetric_tree(tree: Json) -> SingleTree:
    nodes, left = [tree], []
    for node in nodes:  # the list grows as it is read
        left.append(-1 if "value" in node else len(nodes))
        nodes += [] if "value" in node else [node["left"], node["right"]]
    feature, first = np.array([-1 if "value" in n else n["split"]["split_index"] for n in nodes]), np.array(left)
    leaves = np.array([np.ravel(node["value"]) for node in nodes if "value" in node], np.float64)
    value = np.zeros((len(nodes), leaves.shape[1]))
    value[first < 0] = leaves
    return SingleTree(feature, np.zeros(len(nodes)), first, first + 1, np.zeros(len(nodes), bool), value)
