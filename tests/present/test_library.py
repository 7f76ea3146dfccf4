"""The typed face of `evaluate` and `submit`."""

from typing import get_type_hints

import pandas
import pytest

import spanjury_evaluator
from spanjury_evaluator import RunOptions, UserError, evaluate, submit
from spanjury_evaluator.domain.request import RunRequest


def test_the_keywords_are_the_options_of_a_run():
    assert {*RunOptions.__annotations__, "agent", "datasets"} == set(RunRequest.model_fields)


@pytest.mark.parametrize("function", [evaluate, submit])
def test_the_result_is_exported_and_a_wrong_keyword_is_named(function, tmp_path, monkeypatch):
    monkeypatch.setenv("SPANJURY_HOME", str(tmp_path))
    returned = get_type_hints(function, localns={"pandas": pandas})["return"]
    assert getattr(spanjury_evaluator, returned.__name__) is returned
    with pytest.raises(UserError, match="repeets"):
        function("agent.py:answer", "cases.yaml", repeets=3)
