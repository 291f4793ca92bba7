"""`prove` on one random model, held to the model's own answers at every point of a small domain."""

import warnings
from collections import Counter

import numpy as np
from sklearn.base import clone

import treeproof
from engine.tests.campaign import oracle
from engine.tests.campaign.formulas import draw_changes, followed
from engine.tests.campaign.tables import cells_of, dtypes_of, hold, pick
from engine.tests.campaign.trial import draw_case

LIMITS = {"timeout": None, "max_nodes": 30_000}
# What we refuse on purpose, and say so.
REFUSALS = (
    "only one value to compare",
    "takes no integers beyond",
    "no two rows differ",
    "which only a Box or Rules can",
)


def run_proofs(seed, built=False, derived=False, in_model=False):
    """Counts the verdicts. A wrong one is an AssertionError, and a refusal is the engine's own error."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        rng, kind, columns, _, model, formula = draw_case(seed, 5, built, derived, in_model)
        if not (built and seed % 4 == 0) and not (model.proba or hasattr(model.fitted, "predict_proba")):
            return Counter()
        names = {c.name: c.name if kind in ("pandas", "polars", "arrow") else j for j, c in enumerate(columns)}
        case = _Case(rng, kind, columns, names, model, None if in_model else formula, built and seed % 4 == 0)
        if case.scores is None:
            return Counter(["domains that reach a refused value"])
        counts = Counter()
        for draw in (case.monotone, case.ignores, case.matches, case.stable):
            for has_band in (False, True):
                try:
                    counts.update(case.check(*draw(derived), has_band, f"seed {seed}: {model.fitted!r} on {kind}"))
                except ValueError as error:
                    if not any(words in str(error) for words in REFUSALS):
                        raise
                    counts["claims that are refused on purpose"] += 1
        return counts


class _Case:
    """A grid of up to six values in each column, and the domain that lists them, or else has ranges around them."""

    def __init__(self, rng, kind, columns, names, model, formula, is_regressor):
        self.rng, self.kind, self.columns, self.names, self.model = rng, kind, columns, names, model
        self.formula, self.is_regressor, self.is_finite = formula, is_regressor, rng.random() < 0.6
        self.free = [c for c in columns if not (formula and c.name == "c")]
        axes = [c.levels if c.is_category else np.sort(rng.permutation(c.levels)[:5]) for c in self.free]
        shape = [len(axis) + c.has_gaps for c, axis in zip(self.free, axes, strict=True)]
        self.places = np.indices(shape).reshape(len(shape), -1)
        self.grid = {
            c.name: (axis.take(at, mode="clip"), at == len(axis))
            for c, axis, at in zip(self.free, axes, self.places, strict=True)
        }
        self.grid = followed(self.grid, formula) if formula else self.grid
        # The table has only a few of the points: enough to show each value, and hardly more.
        rows = np.ravel_multi_index([rng.permutation(np.arange(8) % size) for size in shape], shape)
        listed = {names[c.name]: {"values": axis} for c, axis in zip(self.free, axes, strict=True) if not c.is_category}
        quoted = {name: f"`{names[name]}`" for name in "ab"}
        follows = formula and {names["c"]: formula.format(**quoted)}
        try:
            self.scores = self.score(self.grid)
        except Exception:  # each library has its own for an infinity
            self.scores = None
            return
        X = hold(kind, columns, self.some(rows))
        self.given = model.fitted
        self.X, self.domain = X, treeproof.Domain(X, listed if self.is_finite else None, derived=follows)

    def some(self, rows):
        return {name: (values[rows], gaps[rows]) for name, (values, gaps) in self.grid.items()}

    def score(self, cells, other=None):
        """The second class's probability, or the prediction."""
        X, fitted = hold(self.kind, self.columns, cells), other or self.model.fitted
        own = fitted.predict if self.is_regressor else self.model.proba or fitted.predict_proba
        found = np.asarray(own(X), float)
        return found[:, 1] if found.ndim == 2 and not self.is_regressor else found.ravel()

    def pairs_in(self, varied):
        """Every two points of the grid that agree in all other columns."""
        others = self.places[[c.name not in varied for c in self.free]]
        key = np.ravel_multi_index(others, others.max(axis=1) + 1) if len(others) else np.zeros(self.places.shape[1])
        return np.nonzero(key[:, None] == key)

    def agree(self, before, after, varied):
        kept = [c.name for c in self.free if c.name not in varied]
        alike = [(before[n][1] == after[n][1]) & (before[n][1] | (before[n][0] == after[n][0])) for n in kept]
        return np.all(alike, axis=0)

    def monotone(self, derived):
        name, way = pick(self.rng, [c.name for c in self.free if not c.is_category]), pick(self.rng, [1, -1])

        def relates(before, after):
            rises = (before[name][0] <= after[name][0]) & ~before[name][1] & ~after[name][1]
            return rises & self.agree(before, after, [name])

        return {"monotone": {self.names[name]: way}}, [name], relates, [way], None

    def ignores(self, derived):
        varied = [c.name for c in self.rng.permutation(self.free)[: self.rng.integers(1, 3)]]
        claim = {"ignores": [self.names[name] for name in varied]}
        return claim, varied, lambda before, after: self.agree(before, after, varied), [1, -1], None

    def matches(self, derived):
        """Itself, or where that is simple, itself fitted anew to other labels."""
        other = self.model.fitted
        if not self.model.proba and self.rng.random() < 0.7:
            try:
                X = hold(self.kind, self.columns, self.grid)
                y = (
                    self.scores + 1
                    if self.is_regressor
                    else self.rng.permutation(np.resize(other.classes_, len(self.scores)))
                )
                other = clone(other).fit(X, y)
                self.score(self.grid, other), treeproof.as_ensemble(other, self.X)
            except Exception:
                other = self.model.fitted
        return (
            {"matches": self.given if other is self.model.fitted else other},
            [],
            lambda before, after: self.agree(before, after, []),
            [1, -1],
            other,
        )

    def stable(self, derived):
        if derived:
            attacker = draw_changes(self.rng, self.columns, self.names, self.formula)
        else:
            attacker = oracle.draw_attacker(self.rng, self.columns, self.names)
        varied = list(attacker.options)
        return {"stable": attacker.threat}, varied, lambda *pair: oracle.is_allowed(attacker, *pair), [1, -1], None

    def check(self, claim, varied, relates, signs, other, has_band, about):
        first, second = self.pairs_in(varied)
        is_pair = relates(self.some(first), self.some(second))
        ours, theirs = self.scores[first[is_pair]], self.score(self.grid, other)[second[is_pair]]
        band = tuple(np.sort(np.quantile(self.scores, self.rng.random(2)) + 0.001).tolist()) if has_band else None
        band = band if not band or self.is_regressor else tuple(np.clip(band, 0, 1).tolist())
        label = {} if self.is_regressor else {"label": 1}
        proof = treeproof.prove(self.given, self.domain, between=band, **claim, **label, **LIMITS)
        self.given = treeproof.as_ensemble(self.given, self.X)  # the later claims share one reading
        about, noise = f"{about} {self.columns}, {claim}, {band}: {proof!r}", 2e-6 * max(1, abs(self.scores).max())

        def falls(ours, theirs, sign, margin):
            high, low = (ours, theirs)[::sign]
            return (high - low) * (band is None or (high >= band[1] + margin) & (low <= band[0] - margin))

        worst = max(falls(ours, theirs, sign, noise).max(initial=0) for sign in signs)
        assert proof.verdict != "holds" or worst <= noise / 10, f"A false proof at {about}"
        is_margin = "margin" in proof.to_frame().index[0] if proof.verdict == "fails" else True
        assert worst <= proof.upper + noise or "margin" in repr(proof), f"A false bound at {about}"
        assert proof.verdict != "unknown" or proof.reason, f"No reason at {about}"
        for pair in (pair for pair in (proof.pair, proof.real_pair) if pair is not None):
            assert dtypes_of(pair) == dtypes_of(self.X), f"Other dtypes at {about}"
            cells = cells_of(pair, self.columns)
            before, after = ({n: (v[k : k + 1], g[k : k + 1]) for n, (v, g) in cells.items()} for k in range(2))
            assert relates(before, after).all() and self.holds(cells), f"No pair of the domain at {about}"
            scores = self.score(cells)[:1], self.score(cells, other)[1:]
            found = max(falls(*scores, sign, -noise)[0] for sign in signs)
            assert found > 0 or (is_margin and abs(scores[0] - scores[1]) < noise), f"A false pair at {about}"
            assert pair is not proof.pair or is_margin or abs(found - proof.lower) <= noise, f"A false fall at {about}"
        return ["claims", f"claims with the verdict {proof.verdict}", *["exact claims"] * proof.exact]

    def holds(self, cells):
        """Whether some cells are within the domain."""
        for c in self.free:
            (values, gaps), known = cells[c.name], self.grid[c.name][0]
            # To a domain, a category's plain codes are numbers with a range. LightGBM, for one, reads 3.5 as 3.
            is_coded = c.style == "plain" and c.dtype.kind in "fiu"
            is_listed = not is_coded if c.is_category else self.is_finite
            is_in = np.isin(values, known) if is_listed else (known.min() <= values) & (values <= known.max())
            if not np.where(gaps, c.has_gaps, is_in).all():
                return False
        if self.formula:
            values, gaps = followed(cells, self.formula)["c"]
            return bool(((cells["c"][1] == gaps) & (gaps | (cells["c"][0] == values))).all())
        return True
