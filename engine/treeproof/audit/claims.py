"""The properties that an audit is asked to prove for every row of a domain, beside its verdicts on the rows at hand."""

from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from treeproof._support.documents import read_document
from treeproof._support.validation import Schema, as_tuple, error_prefix, require
from treeproof.exact.pairs.claims import Claim
from treeproof.model.ensemble import Ensemble
from treeproof.threats import Changes, Threat
from treeproof.threats.domains.domain import Domain
from treeproof.types import TableLike

MAX_PROPERTIES = 200


class _PropertySchema(Schema, title="it"):
    monotone: Any = None
    ignores: Any = None
    matches: Any = None
    stable: Any = None
    tolerance: Any = 0.0
    between: Any = None
    direction: Any = None
    label: Any = None


class _DomainSchema(Schema, title="'domain'"):
    columns: Any = None
    derived: Any = None
    require: Any = None


class Claims(NamedTuple):
    """Each property is some keywords of `prove`. The domain is a `Domain`, or its keywords for the audited table."""

    properties: tuple[dict[str, Any], ...] = ()
    domain: Domain | Mapping[str, Any] | None = None
    model: Ensemble | None = None  # the audited one, if it has been read anew for the values of the domain

    @classmethod
    def read(cls, properties: Any, domain: Any) -> Self:
        """Check all that can be checked without the table."""
        listed = (
            () if properties is None else (properties,) if isinstance(properties, Mapping) else as_tuple(properties)
        )
        require(listed is not None, "`properties` is a list of mappings, such as {'ignores': ['sex']}", properties)
        if len(listed or ()) > MAX_PROPERTIES:
            raise ValueError(f"There are {len(listed or ()):,} properties; the limit is {MAX_PROPERTIES}.")
        if not (domain is None or isinstance(domain, Domain)):
            keys = _DomainSchema.read(domain)
            require(
                isinstance(keys.columns or {}, Mapping), "The domain's columns map each name to its keys", keys.columns
            )
            Changes({}, keys.derived, keys.require)
        return cls(tuple(_property(entry, number) for number, entry in enumerate(listed or (), 1)), domain)

    @classmethod
    def of_file(cls, path: str | Path | None, properties: Any, domain: Any) -> Self:
        """Those of a threat's file, and then the given ones. A model's file is named relative to the threat's."""
        given = cls.read(properties, domain)
        if path is None:
            return given
        entry = read_document(path)
        with error_prefix(f"{path}:"):
            own = cls.read(entry.get("properties"), entry.get("domain"))
            for keywords in (keywords for keywords in own.properties if "matches" in keywords):
                require(
                    isinstance(keywords["matches"], str), "matches is the name of a model's file", keywords["matches"]
                )
                keywords["matches"] = Path(path).parent / keywords["matches"]
        return cls(own.properties + given.properties, own.domain if domain is None else domain)

    @property
    def names(self) -> list[Hashable]:
        """The columns that the properties and the domain mention."""
        named = [name for keywords in self.properties for name in claim_of(keywords).columns]
        if isinstance(self.domain, Domain):
            return [*named, *self.domain.names]
        keys = self.domain or {}
        return [*named, *(keys.get("columns") or ()), *Changes({}, keys.get("derived"), keys.get("require")).names]

    def renamed(self, spell: Callable[[Hashable], Hashable]) -> Self:
        """With other spellings of the columns that the properties and the domain's limits name."""
        properties, domain = [dict(keywords) for keywords in self.properties], self.domain
        for keywords in properties:
            claim = claim_of(keywords)
            if columns := {spell(name): way for name, way in claim.columns.items()}:
                keywords[claim.name] = columns if claim.name == "monotone" else list(columns)
        if isinstance(domain, Mapping):
            domain = {**domain, "columns": {spell(name): keys for name, keys in (domain.get("columns") or {}).items()}}
        return self._replace(properties=tuple(properties), domain=domain)

    def domain_of(self, X: TableLike, threat: Threat) -> Domain:
        """Unless a whole `Domain` is given, the threat's derived columns follow from the others there too."""
        if isinstance(self.domain, Domain):
            return self.domain
        keys = self.domain or {}
        return Domain(
            X, keys.get("columns"), {**(threat.derived or {}), **(keys.get("derived") or {})}, keys.get("require")
        )


NO_CLAIMS = Claims()


def _property(entry: Any, number: int) -> dict[str, Any]:
    with error_prefix(f"Property {number}:"):
        keys = _PropertySchema.read(dict(entry) if isinstance(entry, Mapping) else entry)
        keywords = {name: value for name, value in vars(keys).items() if value is not None}
        is_threat = keys.stable is None or keys.stable is True or isinstance(keys.stable, Threat)
        require(is_threat, "stable is true, which stands for the audit's own threat", keys.stable)
        claim_of(keywords)
    return keywords


def claim_of(keywords: Mapping[str, Any]) -> Claim:
    """A property as `prove` will read it, but for the audit's own threat."""
    stated = {**keywords, "stable": Changes({})} if "stable" in keywords else keywords
    return Claim.read(stated, keywords.get("tolerance", 0), keywords.get("between"), keywords.get("direction"))
