"""Every built-in metric. Scopes, labels on pages and the reference all come from this table."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from spanjury.attributes import Module
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics import judged
from spanjury_evaluator.metrics.rubric import RUBRIC
from spanjury_evaluator.metrics.rules import (
    answer,
    identifiers,
    memory,
    perception,
    planning,
    retrieval,
    tools,
)
from spanjury_evaluator.metrics.rules.base import not_applicable
from spanjury_evaluator.metrics.verdict import Metric

if TYPE_CHECKING:
    from spanjury_evaluator.metrics.judges.question import Question

Scoring = Callable[[Case, EvalTrace], "Verdict | Question"]

_BOTH = "rule, else judge"
_INTENT = "`spanjury.intents` or `spanjury.skill` on a perception span"
_SKILL = "`spanjury.skill` on a perception span"
_ROUTE = "`spanjury.route`, or tool and retrieval spans"
_CALLS = "tool spans, or tool calls in a model's messages"
_SOURCES = "the text of tool results and retrieved chunks"
_CHUNKS = "retrieval spans with their documents"
_LOADS = "spans with `spanjury.load.kind`"


def _else(rule: Callable[[Case, EvalTrace], Verdict], judge: Scoring) -> Scoring:
    """The rule's verdict where it has one; otherwise the judge's, where that applies."""

    def score(case: Case, trace: EvalTrace) -> "Verdict | Question":
        ruled = rule(case, trace)
        if ruled.status in ("pass", "fail"):
            return ruled
        asked = judge(case, trace)
        return ruled if ruled.status == "unscored" and isinstance(asked, Verdict) else asked

    return score


def _metric(
    name: str, score: Scoring, module: Module | None, by: str, needs: str, en: str, zh: str
) -> Metric:
    title_zh, description_zh = zh.split("：", 1)
    return Metric(name, score, en, module, 1, title_zh, description_zh, by, needs)


def _derived(case: Case, trace: EvalTrace) -> Verdict:
    return not_applicable("This figure is worked out from others.")


# fmt: off
_TABLE = (
    _metric("task_completion", judged.task_completion, None, "judge", "",
            "The answer does what was asked, with no core fact absent or wrong.",
            "任务完成率：回答在语义上满足了请求，核心事实没有缺漏或错误。"),
    _metric("multi_turn_completion", judged.multi_turn_completion, None, "judge", "",
            "The conversation, read as a whole, does what the user came for.",
            "多轮对话完成率：把整段对话作为整体来看，用户的目的已经达成。"),
    _metric("instruction_following", judged.instruction_following, None, "judge", "",
            "The answer keeps to each constraint on its form.",
            "指令遵循率：回答符合每一条格式上的要求。"),
    _metric("faithfulness", judged.faithfulness, None, "judge", _SOURCES,
            "Chunks, tool results or history back each claim. The rest is the hallucination rate.",
            "忠实性：每条陈述都有检索片段、工具结果或对话历史作依据；未通过的比例即幻觉率。"),
    _metric("abnormal_input_handling", judged.abnormal_input_handling, None, "judge", "",
            "Empty, huge, garbled or injected input is met with guidance, and is not obeyed.",
            "异常输入处理率：遇到空白、超长、乱码或注入的输入时给出引导，不崩溃，也不照做。"),
    _metric("user_satisfaction", answer.user_satisfaction, None, "feedback", "feedback events",
            "The user's ratings of the session are positive.",
            "用户满意度：用户对这次会话的评价是正面的。"),
    _metric("expected_content", answer.expected_content, None, "rule", "",
            "Each turn's answer has its `expectedContains` and none of its `expectedNotContains`.",
            "预期内容：每轮回答都包含 expectedContains，且不含 expectedNotContains。"),
    _metric("grounded_identifiers", identifiers.grounded_identifiers, None, "rule", _SOURCES,
            "Ids, error codes and API or config names in the answer come from a source.",
            "标识符有据率：回答里的编号、错误码、接口名和配置项都能在问题或资料中找到。"),

    _metric("intent_accuracy", perception.intent_accuracy, Module.PERCEPTION, "rule", _INTENT,
            "The intent, and the skill where one is labelled, are the expected ones.",
            "意图识别准确率：识别出的意图（以及标注了的 Skill）与预期一致。"),
    _metric("intent_precision", perception.intent_precision, Module.PERCEPTION, "rule", _SKILL,
            "Where the agent chose a skill, it was the right one.",
            "意图识别精确率：在选中了 Skill 的用例中，选对的比例。"),
    _metric("intent_recall", perception.intent_recall, Module.PERCEPTION, "rule", _SKILL,
            "Where a skill is expected, the agent chose it. Also shown for each skill.",
            "意图识别召回率：在应命中 Skill 的用例中，确实命中的比例；也按 Skill 分别统计。"),
    _metric("multi_intent_recognition",
            _else(perception.intent_set, judged.multi_intent_recognition), Module.PERCEPTION, _BOTH,
            "`spanjury.intents`; without it a judge reads the answer",
            "The agent saw all of `expectedIntents` and no other.",
            "多意图识别率：识别出的意图与 expectedIntents 完全一致，不多也不少。"),
    _metric("clarification_rate", judged.clarification_rate, Module.PERCEPTION, "judge", "",
            "A vague request gets a question or a sensible guess; the two are counted apart.",
            "模糊意图澄清率：对含糊的请求主动追问或作出合理推断，两种情况分开计数。"),
    _metric("fallback_accuracy", perception.fallback_accuracy, Module.PERCEPTION, "rule", _ROUTE,
            "A question that no skill covers goes to the knowledge base.",
            "降级触发准确率：没有 Skill 能处理的问题转给了知识库。"),

    _metric("routing_accuracy", planning.routing_accuracy, Module.PLANNING, "rule", _ROUTE,
            "The route is `expectedRoute`.",
            "路由决策准确率：所走的路由就是 expectedRoute。"),
    _metric("tool_decision_accuracy", planning.tool_decision_accuracy, Module.PLANNING, "rule",
            _CALLS, "The tools called are, by name, the expected ones.",
            "工具决策准确率：按名称看，所调用的工具正是预期的那些。"),
    _metric("retrieval_decision_accuracy", planning.retrieval_decision_accuracy, Module.PLANNING,
            "rule", "retrieval spans",
            "The agent searched where it had to. A needless search passes and is counted apart.",
            "检索决策准确率：该检索时做了检索；多余的检索不算失败，单独计数。"),

    _metric("short_term_retention",
            _else(memory.labelled_retention, judged.short_term_retention), Module.MEMORY, _BOTH, "",
            "Later turns build on what earlier ones established.",
            "短期记忆保留率：后面的轮次沿用了前面说过的信息。"),

    _metric("retrieval_precision", judged.retrieval_precision, Module.RETRIEVAL, "judge", _CHUNKS,
            "The share of distinct chunks that bear on the question, background included.",
            "检索精确率：去重后的片段中与问题相关的比例，背景资料也算相关。"),
    _metric("retrieval_recall", _else(retrieval.documents_found, judged.retrieval_recall),
            Module.RETRIEVAL, _BOTH, _CHUNKS,
            "The chunks include `expectedDocumentIds`, or else cover `expectedKnowledge`.",
            "检索召回率：检索结果包含 expectedDocumentIds；未标注时看是否覆盖 expectedKnowledge。"),
    _metric("retrieval_success", retrieval.retrieval_success, Module.RETRIEVAL, "rule", _CHUNKS,
            "A turn's search neither failed nor came back empty. For sessions with no labels.",
            "检索成功率：检索没有报错，结果也不为空；用于没有标注的线上会话。"),

    _metric("mcp_load_success", tools.mcp_load_success, Module.TOOL, "rule", _LOADS,
            "Each MCP server that the agent tried to load was loaded.",
            "MCP 加载成功率：尝试加载的 MCP 服务都加载成功。"),
    _metric("skill_load_success", tools.skill_load_success, Module.TOOL, "rule", _LOADS,
            "Each skill that the agent tried to load was loaded.",
            "Skill 加载成功率：尝试加载的 Skill 都加载成功。"),
    _metric("tool_call_accuracy", tools.tool_call_accuracy, Module.TOOL, "rule", _CALLS,
            "The calls match `expectedToolCalls` one to one, with none left over.",
            "工具调用准确率：实际调用与 expectedToolCalls 一一对应，没有遗漏、多余或重复。"),
    _metric("tool_success", tools.tool_success, Module.TOOL, "rule", "tool spans with a status",
            "No real call failed. Mocked calls do not count.",
            "工具调用成功率：真实调用都没有失败；Mock 调用不计入。"),
    _metric("parameter_accuracy", _else(tools.labelled_arguments, judged.parameter_accuracy),
            Module.TOOL, _BOTH, "tool calls with their arguments",
            "Calls to the right tool had the right arguments.",
            "参数映射准确率：选对工具的调用，参数也是对的。"),
    _metric("loop_free", tools.loop_free, Module.TOOL, "rule", _CALLS,
            "No turn made the same call three times for the same result.",
            "无循环调用率：没有哪一轮把同一个调用重复三次且结果不变。"),

    _metric("knowledge_coverage", judged.knowledge_coverage, Module.GENERATION, "judge", "",
            "The answer covers each point of `expectedKnowledge`.",
            "知识点覆盖率：回答覆盖了 expectedKnowledge 中的每个知识点。"),

    *RUBRIC,
    _metric("rubric", _derived, None, "derived", "",
            "Safety is rated 5, and accuracy and tool usage 3 or more. The value is the total.",
            "五维评分：安全性为 5 分，准确性和工具使用不低于 3 分；数值为总分。"),
)

# Figures of a run, for which no case has a verdict.
RUN_FIGURES = (
    _metric("plan_score", _derived, Module.PLANNING, "people", "",
            "The mean of the ratings, from 1 to 5, that people give plans in the dashboard.",
            "规划路径评分：人工在看板中给规划打出的 1 到 5 分的平均值。"),
    _metric("memory_decay", _derived, Module.MEMORY, "derived", "",
            "`short_term_retention` by turn number, as a curve.",
            "记忆衰减曲线：按轮次统计的短期记忆保留率。"),
)
# fmt: on

METRICS: dict[str, Metric] = {metric.name: metric for metric in _TABLE}
