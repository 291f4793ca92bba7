"""The fields of each library's model that we know. Any other could change a prediction, and so is refused."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

# For each mapping in the model, by the key that leads to it. `attributes` holds notes, and is left out on purpose.
_XGBOOST = {
    "learner": "attributes feature_names feature_types gradient_booster learner_model_param objective",
    "learner_model_param": "base_score boost_from_average num_class num_feature num_target",
    "objective": "name reg_loss_param softmax_multiclass_param",
    "reg_loss_param": "scale_pos_weight",
    "softmax_multiclass_param": "num_class",
    "gradient_booster": "gbtree model name weight_drop",
    "gbtree": "model name",
    "model": "cats gbtree_model_param iteration_indptr tree_info trees weight_drop",
    "gbtree_model_param": "num_parallel_tree num_trees size_leaf_vector",
    "cats": "enc feature_segments sorted_idx",
    "enc": "offsets type utf8_bytes values",
    "trees": "base_weights categories categories_nodes categories_segments categories_sizes default_left id "
    "left_children loss_changes parents right_children split_conditions split_indices split_type sum_hessian "
    "tree_param",
    "tree_param": "num_deleted num_feature num_nodes size_leaf_vector",
}
LIGHTGBM_HEADER = (
    "average_output feature_infos feature_names label_index max_feature_idx monotone_constraints num_class "
    "num_tree_per_iteration objective tree tree_sizes version"
)
LIGHTGBM_TREE = (
    "cat_boundaries cat_threshold decision_type internal_count internal_value internal_weight is_linear leaf_count "
    "leaf_value leaf_weight left_child num_cat num_leaves right_child shrinkage split_feature split_gain threshold"
)
LIGHTGBM_OBJECTIVE = "num_class sigmoid sqrt"
SKLEARN_NODE = (
    "feature impurity left_cat_bitset left_child missing_go_to_left n_node_samples right_child split_kind threshold "
    "weighted_n_node_samples"
)
SKLEARN_HISTOGRAM_NODE = (
    "bin_threshold bitset_idx count depth feature_idx gain is_categorical is_leaf left missing_go_to_left "
    "num_threshold right value"
)


def check_fields(library: str, found: Iterable[str], known: str) -> None:
    if unknown := sorted(set(found) - {"", *known.split()}):
        raise TypeError(
            f"This {library} model has the field {unknown[0][:80]!r}, which paperlib does not know, and which could "
            f"change a prediction. It may come from a newer {library}."
        )


def check_xgboost_fields(entries: Sequence[Mapping[str, Any]], key: str = "learner") -> None:
    """`entries` are all the mappings that stand under one key."""
    found = set().union(*entries)
    check_fields("XGBoost", found, _XGBOOST[key])
    for name in found & _XGBOOST.keys():
        parts = [entry[name] for entry in entries if name in entry]
        check_xgboost_fields([one for part in parts for one in (part if isinstance(part, list) else [part])], name)


def check_lightgbm_fields(header: Mapping[str, str], trees: Iterable[Mapping[str, str]]) -> None:
    if any(tree.get("is_linear", "0") != "0" for tree in trees):
        raise TypeError("This LightGBM model has linear leaves (linear_tree); only constant leaves are supported.")
    check_fields("LightGBM", header, LIGHTGBM_HEADER)
    options = header.get("objective", "").split()[1:]
    check_fields("LightGBM", (option.partition(":")[0] for option in options), LIGHTGBM_OBJECTIVE)
    check_fields("LightGBM", (key for tree in trees for key in tree), LIGHTGBM_TREE)
    check_fields("LightGBM", [f"version={header.get('version')}"], "version=v2 version=v3 version=v4")


def dart_weights(learner: Mapping[str, Any]) -> list[float]:
    """Each XGBoost tree's weight, which newer versions keep with the trees. A model without dropout has none."""
    part = learner["gradient_booster"]
    return part.get("weight_drop") or part.get("gbtree", part)["model"].get("weight_drop") or []
