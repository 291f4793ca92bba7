"""What is pickled carries a format version, and a threat is stored as its arguments."""

import pickle
import pickletools

import pytest

from engine.tests.support.stumps import stump
from treeproof import Ball, Box, Changes, Rules, as_ensemble, attacks, defences, prove, robust_scorer, verify
from treeproof._support import stored

RULE = {"actions": {"name": "perturb_a", "params": {"increment": 1, "cost": 1}}}
THREATS = [
    Ball(1, 2, {"a": 2}),
    Box({"a": (0, 1), "b": [0, 1]}, labels="no"),
    Changes({"a": {"up": 2, "step": 1}}, {"b": "max(a, 1)"}, "a < 3 or a > 5"),
    Rules([RULE], 2),
]
OBJECTS = {
    "threat": lambda: Ball(1),
    "ensemble": lambda: as_ensemble(stump(0, 10)),
    "result": lambda: verify(stump(0, 10), [[4.0]], ["no"], Ball(2)),
    "proof": lambda: prove(stump(0, 10), [[4.0], [9.0]], ignores=[0]),
    "attack": attacks.Cheng,
    "classifier": lambda: defences.GrootClassifier(Ball(1)).fit([[0], [5]], [0, 1]),
    "scorer": lambda: robust_scorer(Ball(1)),
}


@pytest.mark.parametrize("name", OBJECTS)
def test_a_pickle_from_a_later_release_is_refused(name, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(stored, "FORMAT_VERSION", stored.FORMAT_VERSION + 1)
        content = pickle.dumps(OBJECTS[name]())
        assert not hasattr(pickle.loads(content), "format_version")
    with pytest.raises(ValueError, match="by a later release"):
        pickle.loads(content)


@pytest.mark.parametrize("threat", THREATS, ids=lambda threat: type(threat).__name__)
def test_a_threat_is_stored_as_its_arguments(threat):
    content = pickle.dumps(threat)
    modules = {text for _, text, _ in pickletools.genops(content) if str(text).startswith("treeproof")}
    assert modules == {type(threat).__module__}
    copy = pickle.loads(content)
    assert copy == threat and copy.names == threat.names and vars(copy).keys() == vars(threat).keys()
