"""`Ensemble.from_trees`, against a plain walk down the same dictionaries."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from treeproof import Box, Ensemble, verify

WORDS = ["a", "b", "c"]
X = pd.DataFrame({"n": [0.0, 1, 2, 3, np.nan] * 3, "word": np.repeat(WORDS, 5)})
SPLIT = {"column": 0, "threshold": 1, "left": 0.0, "right": 1.0}


def grown(rng, leaf, depth=3):
    if not depth or rng.random() < 0.15:
        return leaf()
    tests = [{"column": c, "threshold": rng.integers(4)} for c in ("n", 0)]
    test = [*tests, {"column": "word", "categories": rng.choice(WORDS, 2)}][rng.integers(3)]
    sides = {side: grown(rng, leaf, depth - 1) for side in ("left", "right")}
    return test | sides | [{}, {"missing": "left"}, {"missing": "right"}][rng.integers(3)]


def walked(node, row):
    while isinstance(node, dict):
        value = row.word if node["column"] == "word" else row.n
        is_left = value in list(node["categories"]) if "categories" in node else value <= node["threshold"]
        node = node[node.get("missing", "right") if pd.isna(value) else "left" if is_left else "right"]
    return node


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("leaves", ["margins", "probabilities"])
def test_it_answers_as_the_dictionaries_do(leaves, width, seed):
    rng, classes = np.random.default_rng(seed), ["z", "y", "x"][: max(width, 2)]
    trees = [grown(rng, lambda: rng.random() if width == 1 else rng.dirichlet([1] * width)) for _ in range(4)]
    base = rng.normal(size=width) - 2 if leaves == "margins" else 0
    model = Ensemble.from_trees(trees, X, classes, leaves=leaves, base=base)

    rows = pd.concat([X, X[:2].assign(word="new"), X[:2].assign(word=None)])
    sums = np.array([np.sum([walked(tree, row) for tree in trees], axis=0) for row in rows.itertuples()])
    sums = sums.reshape(len(rows), width) + base
    if width == 1:
        sums = np.hstack([0 * sums if leaves == "margins" else 4 - sums, sums])
    expected = softmax(sums, axis=1) if leaves == "margins" else sums / 4
    np.testing.assert_allclose(model.predict_proba(rows[["word", "n"]]), expected)

    tries = [X.assign(n=X.n + step, word=word) for step in (0, 1) for word in (X.word, "a")]
    holds = np.all([model.predict(Z) == model.predict(X) for Z in tries], axis=0)
    assert ((verify(model, X, None, Box({"n": (0, 1), "word": ["a"]})).verdict == "robust") == holds).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"treshold": 1}, "did you mean 'threshold'"),
        ({"categories": ["a"]}, "threshold or categories"),
        ({"column": "word"}, "holds categories"),
        ({"column": "wort"}, "did you mean 'word'"),
        ({"column": 2}, "from 0 to 1"),
        ({"column": -1}, "from 0 to 1"),
        ({"threshold": np.nan}, "a threshold is a number"),
        ({"missing": True}, "'left' or 'right'"),
        ({"left": None}, "a leaf has 2 finite numbers"),
        ({"left": np.nan}, "a leaf has 2 finite numbers"),
        ({"left": [0.2, 0.3, 0.5]}, "a leaf has 2 finite numbers"),
        ({"left": [3, 4]}, "add up to 1"),
        ({"left": {"value": 1}}, "A leaf is a number or a list"),
        ({"left": {"column": 1, "categories": ["d"], "left": 0, "right": 0}}, "no category 'd'"),
    ],
)
def test_a_wrong_tree_is_refused_with_its_number(change, cause):
    with pytest.raises(ValueError, match=f"In tree 1, .*{cause}"):
        Ensemble.from_trees([SPLIT, SPLIT | change], X, [0, 1], leaves="probabilities")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"trees": []}, "one or more"),
        ({"trees": SPLIT}, r"as in \[tree\]"),
        ({"trees": np.array([0.8, 0.2]), "leaves": "probabilities"}, "looks like one leaf"),
        ({"trees": [SPLIT, [0, 1]]}, "others a list"),
        ({"classes": [0, 1, 1]}, "each once"),
        ({"leaves": "sum"}, "'margins' or"),
        ({"base": [0, 1]}, "`base` is"),
    ],
)
def test_a_wrong_argument_is_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        Ensemble.from_trees(**{"trees": [SPLIT], "X": X, "classes": [0, 1], "leaves": "margins"} | change)


def test_a_deep_tree_is_read_and_a_loop_is_refused():
    tree = 1.0
    for k in range(3000, 0, -1):
        tree = {"column": 0, "threshold": k, "left": -1.0, "right": tree}
    assert Ensemble.from_trees([tree], [[0]], [0, 1], leaves="margins").predict([[3000], [3001]]).tolist() == [0, 1]
    tree["right"] = tree
    with pytest.raises(ValueError, match="limit"):
        Ensemble.from_trees([tree], [[0]], [0, 1], leaves="margins")
