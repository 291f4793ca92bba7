"""Whether a model has been refitted or reconfigured since we read it. Comparing its trees each time would be slow."""

from collections.abc import Sequence
from typing import Any

_MEMBERS = ("estimators_", "_predictors")  # thousands of trees, which change only by being replaced or added to


def state_of(model: Any) -> list[Any]:
    """The objects that the model and the estimators inside it hold now. Fitting and `set_params` put others there."""
    state, waiting, seen = [], [model], set()
    while waiting:
        state.append(part := waiting.pop())
        if isinstance(part, type) or id(part) in seen:
            continue
        if isinstance(part, list | tuple):
            seen.add(id(part))
            waiting.extend(part)
        elif type(part).__name__ == "Booster":  # either library's, which goes on training in place
            rounds = getattr(part, "num_boosted_rounds", None) or part.current_iteration
            state += [rounds(), vars(part).get("best_iteration")]
        elif hasattr(type(part), "get_params"):
            seen.add(id(part))
            for name, value in vars(part).items():
                if name in _MEMBERS:
                    state += [value, len(value)]
                else:
                    waiting.append(value)
    return state


def is_same_state(old: Sequence[Any], new: list[Any]) -> bool:
    pairs = zip(old, new, strict=False)
    return len(old) == len(new) and all(a is b or (type(a) is type(b) is int and a == b) for a, b in pairs)
