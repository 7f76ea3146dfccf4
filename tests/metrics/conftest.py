from tests.llm.conftest import ask, model  # noqa: F401
