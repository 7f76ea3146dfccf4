from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.verdict import Cause, Verdict
from spanjury_evaluator.storage.archive import Archive


def test_search_finds_evidence_in_either_language(store):
    case, archive = Case(user_input="Hi"), Archive(store)
    cause = Cause(module="tool", evidence="It timed out.", evidence_zh="调用超时。")
    failed = CaseResult(id="a", position=0, status="fail", cause=cause, case=case)
    archive.save_results("run", [failed, CaseResult(id="b", position=1, status="pass", case=case)])
    for words in ("timed out", "超时"):
        assert [result.id for result in archive.page("run", search=words).items] == ["a"]


def test_a_result_gives_its_reason_in_the_words_of_its_verdict():
    verdicts = {
        "tool_success": Verdict(status="unscored", reason="No span.", reason_zh="没有 span。")
    }
    result = CaseResult(
        id="a", position=0, reason="No span.", verdicts=verdicts, case=Case(user_input="Hi")
    )
    assert (str(result.phrase), result.phrase.in_language("zh")) == ("No span.", "没有 span。")
