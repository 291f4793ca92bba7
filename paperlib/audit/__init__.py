"""Auditing a user's model: `load_audit` and the `Audit` that it returns. See docs/audit.md."""

import lazy_loader

# They are imported on first use, so that the command can check its folder without loading the search.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, [], {"loading": ["load_audit"], "steps": ["Audit"]})
