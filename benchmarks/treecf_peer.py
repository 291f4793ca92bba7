"""treecf's side of `counterfactuals.py`. It runs in an environment of its own."""

import sys
import time
import warnings

import numpy as np
import treecf

task = dict(np.load(sys.argv[1]))
explainer = treecf.Explainer(str(task["model"]), normalizers=task["scale"])
warnings.simplefilter("ignore")  # it warns of each row that reaches the limit


def run(warm_start: bool) -> tuple[float, list[float], list[bool]]:
    start, costs, proved = time.process_time(), [], []
    for x, is_second in zip(task["X"], task["answers"], strict=True):
        target = treecf.Target.raw(op="<=", value=-1e-9) if is_second else treecf.Target.raw(op=">=", value=1e-9)
        found = explainer.explain(x, target, "exact", float(task["limit"]), seed=0, warm_start=warm_start)
        costs.append(getattr(found, "distance", np.inf))
        proved.append(found.proof in ("optimal", "certified"))
    return time.process_time() - start, costs, proved


# It gets the better of its two ways to start: that which proves more rows, or else the quicker.
seconds, costs, proved = min(map(run, (True, False)), key=lambda found: (-sum(found[2]), found[0]))
np.savez(sys.argv[2], seconds=seconds, costs=costs, proved=proved)
