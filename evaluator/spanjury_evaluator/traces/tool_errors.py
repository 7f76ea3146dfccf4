"""Tell a tool's error from its data, where the tool returned the error and raised nothing.

The shape of the whole result counts, and the wording of a short sentence. A record may be about a
failure, such as a declined payment, and the call that fetched it still succeeded.
"""

import ast
import re
import warnings
from typing import Any

from spanjury_evaluator.domain.values import as_number, as_text, decoded, first

_MOST_WRAPPERS = 4
_LONGEST_REPR = 20_000  # Errors are short, and Python's parser is slow.

_ERROR_TEXT = re.compile(
    r"""(?:❌\s*)?(?:
        (?i:(?:(?:tool|api|http|mcp)\ )?(?:error|exception)(?:\ (?:code:\ )?(?:[45]\d\d|-\d+))?)
            (?:\s*[:：!]|\ -\ |$)(?!\s*(?i:none|null|nil|false|0)\W*(?:\n|$))
      | Error\ (?:invoking|executing|calling)\ tool
      | Error\ (?!handling|logging|reporting|tracking)(?:\w+ing|while|during|occurred)\b[^\n]*:
      | An\ (?:unexpected\ )?(?:error|exception)\ (?:has\ )?occurred
      | (?:Failed\ to|Tool\ (?:call|execution)\ failed|Request\ failed)\b
      | Traceback\ \(most\ recent\ call\ last\)
      | (?:\w+\.)*[A-Z]\w*(?:Error|Exception)(?::|\(|$)
      | <(?:tool_use_)?error>
      | (?:系统|参数|网络|服务|工具|接口|发生)?(?:错误|异常)\s*[:：](?!\s*(?:无|0)\W*(?:\n|$))
      | [\u4e00-\u9fff]{0,6}(?:失败|出错了?)\s*[:：](?!\s*(?:无|\d+\s*[个条次笔项]?)\W*(?:\n|$))
    )""",
    re.VERBOSE,
)
# A short sentence that says nothing but that the call, or the service behind it, failed.
_OUTAGE_TEXT = re.compile(
    r"""(?!if\ |when\ |遇到|如果|当(?!前))  # advice about errors is data
    \W{0,3}(?:(?:sorry|oops|unfortunately|warning|抱歉|对不起)\W{1,3})?(?:
        (?:<[^<>]{1,80}>\s*){0,6}<?(?:title|h1)>(?:error\ )?[45]\d\d\b
      | (?:http(?:/[\d.]+)?|status(?:\ code)?)\W{1,2}(?:error\W{1,2})?[45]\d\d\b
      | [45]\d\d\W{1,3}(?:bad|unauth|forbidden|not\ found|too\ many|internal|gateway
                       |service\ \w*\ ?un|conflict|request|server|client)
      | (?:error|fatal|failure|failed)(?:\]|\ ?[(\[#]|\ [a-z]?\d{3})
      | (?:fatal|failure|failed|err):
      | (?:\w+\ )?(?-i:E(?:CONN[A-Z]+|TIMEDOUT|PIPE|ACCES|(?:RR)?_[A-Z_]+))\b
      | rpc\ error | (?:\d+\ |StatusCode\.)?(?-i:UNAVAILABLE|INTERNAL|[A-Z]+_EX(?:CEED|HAUST)ED):
      | context\ deadline | socket\ hang\ up | no\ healthy\ upstream | upstream\ connect\ error
      | (?:[\w'-]+\ ){0,3}
        (?:service|server|system|database|db|upstream|backend|api|gateway|connection|request
          |operation|call|network|endpoint|write|update|read|lookup|query)
        \ (?:[\w'-]+\ ){0,4}?
        (?:unavailable|unreachable|timed\ out|time-?out(?!\ (?:is|of|=))|failed|refused
          |aborted|overloaded
          |(?:is|was)\ (?:currently\ )?(?:down|busy|locked|offline)|(?:under|for)\ maintenance
          |not\ respond\w*|could\ not\ be|error(?=\W*$|[:.,;(]|\ \())
      | (?:connection\ (?:was\ )?reset
          |something\ went\ wrong|internal\ error|unexpected\ error|bad\ gateway|timed\ out
          |time-?out\ (?:after|while|error|waiting)|too\ many\ requests
          |(?:permission|access)\ denied
          |(?:rate\ limit|quota|deadline)\ (?:exceeded|reached)|rate.limited|unauthori[sz]ed\W*$
          |temporarily\ unavailable)
      | (?:we\ |i\ )?(?:could\ not|couldn.t|(?:are\ |were\ |was\ )?unable\ to|cannot)
        \ (?:connect|reach|complete|process|save|update|write|cancel|execute|perform|submit|book)
      | [^?？]{0,150}(?:(?:try\ again|retry)\ (?:later|in|after|shortly)
               |请?稍后(?:再|重)试|请重试)
      | [\u4e00-\u9fff]{0,6}(?:系统|服务器?|数据库|接口|网络|请求|连接|调用|操作|查询|网关)
        [\u4e00-\u9fff]{0,4}
        (?:繁忙|超时|异常|不可用|维护|无响应|失败|错误|出错|中断|被拒绝|频繁)(?![率数次])
    )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII | re.DOTALL,
)
# What a tool that changes something says is about that change, so any word of failure counts,
# unless a word of success comes first: "Created ticket: login fails".
_CHANGES = re.compile(
    r"""(?:^|[_.-])(?:book|cancel|create|update|modify|change|delete|remove|add|set|save|send|submit
        |refund|return|exchange|pay|charge|place|reserve|renew|transfer|write|post|issue|schedule)
        (?![a-z]) | 提交|取消|修改|创建|删除|退款|发送|预订""",
    re.VERBOSE,
)
# These only tell of a change, as `get_refund` and `return_policy` do.
_READS = re.compile(
    r"""(?:^|[_.-])(?:get|find|search|list|look_?up|query|fetch|read|check|show|view|policy|policies
        |rules?|rates?|status|info|details?|history|faq|eligibility|options|fees?)(?![a-z])
      | 查|搜索|获取|政策|规则""",
    re.VERBOSE,
)
# These pass on somebody's words, which may well be about a failure.
_QUOTES = re.compile(
    r"""(?:^|[_.-])(?:tickets?|issues?$|incidents?|logs?|notes?|comments?|think|translate|summari[sz]e
        |health|(?:service|system|server)_status)(?![a-z]) | 工单|日志|翻译""",
    re.VERBOSE,
)
_QUOTATION = re.compile(r"""(?<!\w)'[^']+'(?!\w)|"[^"]+"|“[^”]+”""")
_VERDICT = re.compile(
    r"""(?P<fine>\b(?:0|no|without)\ (?:errors?|fail|problem)|无(?:异常|错误)
          | (?:user|customer)\ (?:denied|rejected|refused)|用户拒绝)
      | (?P<failure>
            fail|error|exception|\bfault\b|unable|cannot|can.t|could\ ?n.t|unavailable|unreachable
          | denied|rejected|refused|abort|roll(?:ed\ |ing\ )?back|timed?[\ -]?out(?!\ set)
          | deadlock|null.?pointer|crash|连接.{0,3}(?:重置|断)
          | exceeded|exhausted|invalid|unsuccessful|problem|\bbusy|try\ again|no\ changes?\b
          | \b(?:could|was|were|did|is|has)\ not\ (?!yet|need|requir|necess|charged)|not\ found
          | 失败|异常|错误|出错|无法|未能|未[成完]|不可用|不存在|不足|超时|繁忙|拒绝|频繁|重试|再试)
      | success|succeed|\b(?:ok|done|sent|paid|set)\b|成功|已(?!过期|满|达|超)
      | \b(?:creat|updat|cancell?|book|sav|add|delet|remov|submitt|refund|schedul|queu|receiv|logg
            |open|clos|accept|confirm|chang|post|fil|issu|record|plac|renew|reserv)ed\b|\bcompleted\b""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_PLAIN_ERRORS = ("Error: ", "错误：")
_LONGEST_OUTAGE = 300
_LOG_LINE = re.compile(r"^(?:ERROR|WARN(?:ING)?|INFO|DEBUG|FATAL)\b", re.MULTILINE)
_PYTHON_REPR = re.compile(r"\[?(?:\{'|[A-Z]\w*\(\w+=)")
_FAILURE_WORD = re.compile("err|fail|false|code|status|traceback|错误|失败")
_MCP_REPR = re.compile(r"meta=.*\b(?:isError|is_error)=True\b", re.DOTALL)
_ERROR_CODE = re.compile(
    "err|fail|invalid|not_?found|denied|forbidden|unauth|unavail|timeout|limit"
)
_FINE = re.compile(
    r"(?:0+|2\d\d|none|null|nil|false|no errors?|n/a|ok|succe\w+|\w{0,4}成功|无)?\W*"
)

# Keys are compared in lower case and without underscores.
_MESSAGES = (
    *("message", "msg", "errmsg", "errormessage", "errormsg", "returnmsg", "detail", "错误信息"),
)
_ERRORS = ("error", "err", "exception", "errormessage", "errormsg", "错误", "错误信息")
_CODES = ("errorcode", "errno", "code", "retcode", "returncode", "ret", "错误码")
_STATES = ("status", "state", "statuscode", "result", "type")
_FAILED = ("failed", "fail", "failure")
_PAYLOADS = ("content", "text", "result", "output", "response", "value", "body", "data")
_SIGNS = {"iserror", "success", "issuccess", "ok", "errcode", "errors", *_ERRORS, *_CODES, *_STATES}
# An object with any other key has fields of its own, so its status may be that of a record.
_ENVELOPE = {
    *(*_SIGNS, *_MESSAGES, *_PAYLOADS, "details", "title", "id", "requestid", "traceid"),
    *("metadata", "meta", "annotations", "structuredcontent", "timestamp", "retryafter"),
    *("subcode", "submsg"),
}


def error_in_result(result: str, tool: str = "") -> str | None:
    """The error that a tool's result reports, or None if the result is data."""
    return _error_in(result, _MOST_WRAPPERS, tool)


def _tells_of_failure(sentence: str, tool: str, *, is_whole: bool) -> bool:
    quotes, changes = _QUOTES.search(tool), _CHANGES.search(tool) and not _READS.search(tool)
    if _OUTAGE_TEXT.match(sentence):
        return bool(changes or not quotes)
    if quotes or not (changes and is_whole):
        return False
    verdict = _VERDICT.search(_QUOTATION.sub("", sentence))
    return bool(verdict and verdict["failure"])


def _error_in(value: Any, depth: int, tool: str) -> str | None:
    if not depth:
        return None
    if isinstance(value, str):
        text = value.strip()
        if _ERROR_TEXT.match(text):
            return None if len(_LOG_LINE.findall(text)) > 1 else _without_traceback(text)
        is_whole = depth == _MOST_WRAPPERS
        if _MCP_REPR.match(text) or (
            _is_short_prose(text) and _tells_of_failure(text, tool, is_whole=is_whole)
        ):
            return text
        value = _parsed(text)
        if isinstance(value, str):  # JSON is sometimes encoded twice.
            return None if value is text else _error_in(value, depth - 1, tool)
    if isinstance(value, list):  # Any list but that of one text block is a list of hits.
        return _error_in(_block_text(value[0]), depth - 1, tool) if len(value) == 1 else None
    if not isinstance(value, dict):
        return None
    fields = {key.lower().replace("_", ""): each for key, each in value.items()}
    if not _SIGNS.isdisjoint(fields) and _reports_failure(fields):
        return _reason(fields) or as_text(value)
    if fields.keys() <= _ENVELOPE and not fields.keys() & {"id", "title", "metadata", "timestamp"}:
        told = first(fields, _MESSAGES) if len(fields) == 1 else None  # as web frameworks reply
        return _error_in(told or first(fields, _PAYLOADS[:-1]), depth - 1, tool)
    # Where a tool must return an object, its text goes under any one key.
    only = next(iter(value.values())) if len(value) == 1 else None
    return only if isinstance(only, str) and only.startswith(_PLAIN_ERRORS) else None


def _is_short_prose(text: str) -> bool:
    is_short = len(text) <= _LONGEST_OUTAGE and (text.count("\n") < 2 or text.startswith("<"))
    return is_short and not text.startswith(("{", '["', "[{", '"'))


def _reports_failure(fields: dict[str, Any]) -> bool:
    success = first(fields, ("success", "issuccess", "ok"))
    if fields.get("iserror") is True or success is False or _is_set(fields, "errcode"):
        return True
    state = str(first(fields, _STATES[:3]) or first(fields, _STATES[3:]) or "").lower()
    if success is True or state in ("ok", "success") or _is_log_entry(fields):
        return False
    is_envelope = fields.keys() <= _ENVELOPE
    has_message = _is_set(fields, *_MESSAGES)
    # Beside a record's own status or figures, `error` says why that record failed or how far off.
    error = first(fields, _ERRORS)
    is_error_state = state in ("error", "error-text", "error-json") or _is_http_error(state)
    if _is_set(fields, *_ERRORS) and not isinstance(error, float):
        is_figure = type(error) is int
        return (is_envelope and not (state == "failed" and "id" in fields)) or (
            not is_figure and (is_error_state or not state)
        )
    if is_error_state:
        return has_message or (is_envelope and fields.keys() - set(_STATES) != {"id"})
    if not is_envelope or fields.get("data") or fields.get("result") not in (None, "", *_FAILED):
        return False
    if isinstance(errors := fields.get("errors"), list) and errors:
        return not any(isinstance(each, dict) and _is_log_entry(each) for each in errors)
    if state in _FAILED:
        return has_message and "id" not in fields
    code = str(first(fields, _CODES)).lower()
    is_code = as_number(code) is not None or bool(_ERROR_CODE.search(code))
    return has_message and is_code and _is_set(fields, *_CODES)


def _is_set(fields: dict[str, Any], *keys: str) -> bool:
    """Whether the first of the keys holds anything but a way of saying that all is well."""
    value = first(fields, keys)
    if isinstance(value, dict) and "code" in value:
        value = value["code"]
    return bool(value) and not _FINE.fullmatch(str(value).lower())


def _is_http_error(state: str) -> bool:
    return len(state) == 3 and state.isdecimal() and state[0] in "45"


def _is_log_entry(fields: dict[str, Any]) -> bool:
    return not fields.keys().isdisjoint(("level", "levelname", "logger", "@timestamp", "time"))


def _reason(fields: dict[str, Any]) -> str | None:
    for key in (*_ERRORS, *_MESSAGES, *_PAYLOADS):
        value = fields.get(key)
        if isinstance(value, list) and value:
            value = _block_text(value[0])
        elif isinstance(value, dict):
            value = first(value, _MESSAGES)
        if isinstance(value, str) and value:
            return value
    return None


def _block_text(block: Any) -> Any:
    if isinstance(block, dict) and (len(block) == 1 or block.get("type") == "text"):
        return block.get("text")
    return None


def _without_traceback(text: str) -> str:
    return text.rpartition("\n")[2] if text.startswith("Traceback") else text


def _parsed(text: str) -> Any:
    """The value in JSON text or in a Python repr. Any other text comes back as it is."""
    value = decoded(text) if text.startswith(("{", "[", '"')) else text
    if value is not text or len(text) > _LONGEST_REPR or not _PYTHON_REPR.match(text):
        return value
    if not _FAILURE_WORD.search(text.lower()):
        return text
    try:
        with warnings.catch_warnings(action="ignore"):  # The parser warns of unknown escapes.
            return _literal(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return text


def _literal(node: ast.expr | None) -> Any:
    """Like `ast.literal_eval`, which refuses objects such as `Reply(ok=False, at=date(...))`."""
    match node:
        case ast.Constant(value=bool() | int() | float() | None):
            return node.value
        case ast.Constant(value=str(text)):
            return text.encode(errors="replace").decode()  # An escape may be half an emoji.
        case ast.List() | ast.Tuple():
            return [_literal(item) for item in node.elts]
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            return {str(_literal(key)): _literal(value) for key, value in pairs}
        case ast.Call() if node.keywords and not node.args:
            return {str(keyword.arg): _literal(keyword.value) for keyword in node.keywords}
    return node and ast.unparse(node)
