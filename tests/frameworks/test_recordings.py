"""Each framework's recordings, read with no framework installed. `__main__.py` makes them."""

import gzip
import json
import re

import pytest

from spanjury_collector.store import open_store
from spanjury_evaluator.datasets.files import load_cases
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.traces.rebuild import read_traces
from tests.frameworks.scenarios import FRAMEWORKS, all_scenarios, differences, scenarios

RECORDED = [each for name in FRAMEWORKS for each in all_scenarios(name) if not each.is_mocked]


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    with open_store(tmp_path_factory.mktemp("frameworks") / "home") as store:
        requests = [gzip.decompress(each.recording.read_bytes()) for each in scenarios()]
        for receipt in [store.submit("traces", request) for request in requests]:
            receipt.result()
        return read_traces(store, [each.session for each in RECORDED])


@pytest.mark.parametrize("scenario", RECORDED, ids=lambda each: each.session)
def test_a_recording_is_read_exactly_and_passes_only_if_healthy(scenario, traces, tmp_path):
    trace = traces[scenario.session]
    assert differences(scenario, trace, scenario.served) == []
    (file := tmp_path / "cases.json").write_text(json.dumps([scenario.case]))
    score = Scorer("FULL").score_by_rules(*load_cases([file]), trace)
    assert (score.status == "pass") == (scenario.fault is None), score.verdicts


def test_no_recording_names_a_folder_of_the_machine():
    for each in scenarios():
        spans = gzip.decompress(each.recording.read_bytes())
        assert not re.search(rb"site-packages|/(tmp|home|root|Users)/", spans), each.session
