"""A look inside robust boosting."""

from treeproof.defences.robust_boosting.booster import BoxBooster


def fit_and_watch(monkeypatch, model, *rows, **held_out):
    """Fit the model, and give the state that its training ended in."""
    seen, run = [], BoxBooster.run
    monkeypatch.setattr(BoxBooster, "run", lambda booster: (seen.append(booster), run(booster))[1])
    model.fit(*rows, **held_out)
    return seen[-1]
