"""The names that people give to a case's fields and to their values."""

import re
import unicodedata
from collections.abc import Iterable
from enum import StrEnum
from functools import cache, lru_cache

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from spanjury.attributes import Route
from spanjury_collector.errors import BadValue
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case, ChainTurn, ExpectedCall
from spanjury_evaluator.domain.text import clip, closest

# Besides each field's own name, in any case and with any separators.
FIELD_ALIASES = {
    "id": "caseId testId 编号 用例编号 用例ID 测试编号",
    "user_input": "input question query prompt userQuery userQuestion userMessage utterance "
    "输入 用户输入 问题 用户问题 提问 用户提问 "
    "测试问题 测试输入 用户话术 用户Query 问法 問題 用戶問題 用戶輸入 "
    "标准问题 客户问题 咨询问题 问题内容 问句 q customerMessage customerQuestion userPrompt",
    "reference_output": "groundTruth reference referenceAnswer expectedOutput expectedAnswer "
    "参考输出 参考答案 标准答案 期望输出 期望答案 expectedResult 期望结果 期望回答 期望回复 "
    "参考回答 參考答案 標準答案 正确答案 标准回答 groundTruths expectedResponse expectedOutcome "
    "ideal idealAnswer goldAnswer goldenAnswer correctAnswer",
    "constraints": "constraint 约束 约束条件",
    "expected_contains": "expectedOutputKeywords expectedKeywords "
    "期望包含 期望关键词 期望关键字 期望输出关键词 必须包含 答案关键词 回答关键词 期望關鍵詞",
    "expected_not_contains": "forbiddenKeywords 期望不包含 不应包含 不能包含 禁止包含",
    "expected_any_of": "expectedAny expectedContainsAny 期望包含任一 期望包含其一 期望任一 "
    "包含任一 包含其一 任一关键词 期望任一关键词",
    "expected_matches": "expectedMatch expectedRegex expectedPattern 期望匹配 期望正则 "
    "期望正则表达式 正则 正则表达式 正则匹配",
    "expected_json": "expectedFields 期望JSON 期望字段 期望JSON字段",
    "expected_schema": "expectedJsonSchema 期望Schema 期望JSONSchema 期望结构",
    "expected_agent": "期望智能体 期望Agent 期望代理",
    "forbidden_tools": "forbiddenTool 禁止工具 禁用工具 禁止调用 禁止调用工具 禁止调用的工具",
    "history": "chatHistory conversationHistory 历史 历史对话 对话历史 历史消息 历史记录",
    "arguments": "agentArguments 智能体参数 Agent参数 附加参数 运行参数",
    "attachments": "attachment 附件 图片",
    "approve": "approval 批准 审批 是否批准",
    "expected_skill": "期望技能 期望Skill",
    "expected_route": "期望路由",
    "expected_intent": "期望意图",
    "expected_intents": "期望意图列表 期望多意图",
    "expected_knowledge": "期望知识 期望知识点",
    "expected_document_ids": "expectedDocIds expectedDocuments referenceContextIds "
    "期望文档 期望文档ID",
    "expected_tool_calls": "expectedToolCall expectedTools expectedTool expectedCalls "
    "referenceToolCalls 期望工具 期望工具调用 期望调用工具",
    "ignore_tools": "忽略工具",
    "scene_code": "场景编码",
    "scene_name": "scene 场景 场景名称 测试场景",
    "biz_code": "业务编码",
    "keywords": "tags 标签",
    "category": "分类 类别 场景分类",
    "dataset_type": "数据集类型 评测集类型",
    "eval_mode": "评测模式",
    "mock_data_id": "mockId Mock数据ID",
    "conversation_chain": "turns 对话链 多轮对话链",
    "user": "simulatedUser 模拟用户",
    "goal": "目标 用户目标",
    "persona": "人设 画像 用户画像",
    "max_turns": "最大轮数 最多轮数",
    "check_facts": "核对事实",
    "metadata": "additionalMetadata 元数据",
    "turn_number": "turn 轮次",
    "session_id": "会话ID",
    "notes": "note comment comments description remark remarks 备注 说明",
}
INPUTS = frozenset({"user_input", "conversation_chain", "user"})
# In a record with no input, each of these is the goal of a simulated user.
GOALS = ("scenario", "goal", "userGoal", "用户目标")
_CALL_ALIASES = {
    "name": "tool toolName function",
    "arguments": "args parameters params input inputParameters",
}

# Columns for keeping track of a test plan, which say nothing of what should happen.
_BOOKKEEPING = (
    "序号 用例名称 用例标题 所属模块 模块 功能模块 优先级 负责人 测试人 测试人员 编写人 创建人 "
    "创建时间 测试时间 测试日期 实际结果 实际输出 实际回答 测试结果 是否通过"
)

VALUE_ALIASES = {
    "BASIC_FUNCTION": "基础技能 基础功能",
    "KNOWLEDGE_QA": "知识问答",
    "MULTI_TURN": "多轮对话",
    "TOOL_CALL": "工具调用",
    "MULTI_INTENT": "多意图",
    "AMBIGUOUS_INTENT": "模糊意图",
    "ABNORMAL_INPUT": "异常输入",
    "LONG_CONVERSATION": "长对话 长对话衰减",
    "SKILL_HIT": "命中技能 技能命中",
    "SKILL_MISS": "未命中技能 技能未命中 知识库",
    "CLARIFY": "澄清 追问",
    "E2E_MOCK": "mock",
    "E2E_REAL": "real",
}

_REQUIRED = re.compile(r"[(（]\s*(必填|[选可]填|可选|required|optional)\s*[)）]", re.IGNORECASE)

_ASIDE = re.compile(r"[(（\[【/|\n]")
_SCRIPTS = re.compile(r"[\x00-\x7f]+|[^\x00-\x7f]+")
PROMPTFOO_COLUMN = re.compile(
    r"__(expected.*|metadata:.*|config:.*|description|prefix|suffix|metric|threshold"
    r"|providerOutput)",
    re.IGNORECASE,
)

# How to tell an unknown name that may be meant as a label from one that is the user's own.
_EXPECTS = re.compile(
    "expect|should|must|forbid|assert|require|期望|期待|必须|禁止|禁用|不应|不能|不得|应该|应当|断言"
)
_DESCRIBES = re.compile(
    "(id|type|style|length|sources?|description|file|url|link|page|date|count|score|contexts?|relevancy"
    "|correctness|similarity|资料|编号|类型|分类|类别|来源|出处|链接|文件|页码|难度|得分|日期)$"
    "|(precision|recall)(with(out)?reference)?$|^(actual|retriev|generated|实际)|^toolscalled$"
)
_JUDGES = re.compile(
    "answer|truth|gold|reference|target|label$|rubric|criteri|constraint|keyword|contain|^checks?$"
    "|instruction|^(cases|user|mock.*)$|答案|标准|参考|正确|关键|包含|约束|要求|指令|要点|校验|检查点"
)


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """What is left of a name without its case, width and separators."""
    folded = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
    return folded.replace("预期", "期望")


def _spellings(names: Iterable[str], aliases: dict[str, str]) -> dict[str, str]:
    return {fold(way): name for name in names for way in (name, *aliases.get(name, "").split())}


@cache
def _fields(model: type[BaseModel]) -> dict[str, str]:
    return _spellings(model.model_fields, _CALL_ALIASES if model is ExpectedCall else FIELD_ALIASES)


@cache
def _members(choices: type[StrEnum]) -> dict[str, str]:
    return _spellings(choices, VALUE_ALIASES)


def is_remark(key: str) -> bool:
    """Whether a key or column is the user's own, to be passed over."""
    is_marked = key.startswith(("_", "#", "$", "Unnamed: ")) and not PROMPTFOO_COLUMN.fullmatch(key)
    return is_marked or key in _BOOKKEEPING.split()


@lru_cache(maxsize=1024)
def is_answer(key: str) -> bool:
    """Whether it is a bare "answer", which may be the right one or the one that was given."""
    return all(fold(part) in ("answer", "answers", "答案", "回答") for part in _languages(key))


@lru_cache(maxsize=1024)
def is_users_own(key: str) -> bool:
    """Whether an unknown name plainly is no label, so that no check is lost with it."""
    if is_remark(key) or field_named(Case, key) or field_named(ChainTurn, key):
        return False
    return is_answer(key) or not any(_may_be_a_label(fold(part)) for part in _languages(key[:100]))


def _may_be_a_label(name: str) -> bool:
    if _EXPECTS.search(name) or closest(name[:8], ["expected", "forbidde"], 0.8):
        return True
    fields = _fields(Case)
    if name in ("referencecontexts", "response"):  # Ragas's, for what a model was given and said
        return False
    if _DESCRIBES.search(name):  # as "question_id" and "答案来源" do
        return closest(name, fields, 0.9) is not None
    lacks_prefix = f"expected{name}" in fields or f"期望{name}" in fields
    return bool(lacks_prefix or _JUDGES.search(name) or _closest(name, fields))


def _languages(key: str) -> list[str]:
    """Both halves of a heading such as "question(问题)", or else the whole."""
    halves = [half for half in _ASIDE.split(key) if fold(half)]
    if len(halves) == 1:
        halves = [half for half in _SCRIPTS.findall(key) if fold(half)]
        if len({_fields(Case).get(fold(half)) for half in halves}) > 1:  # "用户ID" is one name
            return [key]
    is_pair = len(halves) == 2 and fold(halves[0]).isascii() != fold(halves[1]).isascii()
    return halves if is_pair else [key]


@lru_cache(maxsize=1024)
def field_named(model: type[BaseModel], key: str) -> str | None:
    if len(key) > 100 or is_remark(key) or key.startswith("__"):
        return None
    fields, key = _fields(model), _REQUIRED.sub("", key)
    if field := fields.get(fold(key)):
        return field
    named = {fields[name] for name in map(fold, _languages(key)) if name in fields}
    return named.pop() if len(named) == 1 else None


def unknown_key(model: type[BaseModel], key: str, unknown: Phrase) -> Phrase:
    # A shared beginning alone does not make `expected_unit` a misspelt `expectedRoute`.
    if field := _closest(key, _fields(model), 0.82 if fold(key).startswith("expected") else 0.75):
        chinese = (way for way in FIELD_ALIASES.get(field, "").split() if not way.isascii())
        guess = None if key.isascii() else closest(key, chinese, 0)
        return Phrase(
            "{unknown}; did you mean {name}?", unknown=unknown, name=guess or to_camel(field)
        )
    return Phrase("{unknown}; start its name with _ to have it passed over", unknown=unknown)


def member_named(choices: type[StrEnum], text: str) -> str:
    if member := _members(choices).get(fold(text)):
        return member
    guess = _closest(text, _members(choices))
    hint = (
        Phrase("did you mean {name}?", name=guess)
        if guess
        else Phrase("use one of {choices}", choices=", ".join(choices))
    )
    raise BadValue("unknown value {text!r}; {hint}", text=clip(text, 60), hint=hint)


def route_named(text: str) -> str:
    """One of the three standard routes, or else the name of a node or an agent as it is."""
    is_standard = fold(text) in _members(Route) or closest(text, Route, 0.8)
    return member_named(Route, text) if is_standard else text


def _closest(name: str, spellings: dict[str, str], cutoff: float = 0.75) -> str | None:
    match = closest(fold(name[:100]), spellings, cutoff)
    return spellings[match] if match else None
