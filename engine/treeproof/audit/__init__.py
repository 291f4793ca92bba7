"""Auditing a user's model: `treeproof.audit_model` takes objects, and `read_inputs` files."""

import lazy_loader

# They are imported on first use, so that a command can check its folder without loading the search.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, [], {"files.loading": ["NamedTable", "load_audit", "read_inputs"], "audit": ["Audit"]}
)
