from engine.tests.audit.conftest import files  # noqa: F401
