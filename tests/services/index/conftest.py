from tests.services.production.conftest import module_store, store  # noqa: F401
