"""What the wording of an error, an answer or a tool's name suggests, in English and Chinese.

Wording is weak evidence. Each cue here only sorts a fault that the spans already show.
"""

import re
from typing import Literal

ErrorSort = Literal["outage", "not_found", "true_answer", "refusal"]

_LONGEST = 2000  # A cue comes early in a text, or not at all.


def _cue(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.VERBOSE | re.ASCII)


_SERVICE_DOWN = r"""
      \b(?:http|status|code|error)\W{0,3}(?:429|5\d\d)\b | ^\W*(?:429|5\d\d)\b
    | rate.?limit | too\ many\ requests | throttl | quota | resource.{0,10}exhausted | overload
    | timed?[ -]?out | deadline | connect(?:ion)?.?(?:error|refused|reset|failed|closed|lost|abort)
    | service.?unavailable | temporar | internal.?(?:server)?.?error | server.?error | bad.?gateway
    | 限流 | 超时 | 繁忙 | 过载 | 频繁 | 暂时 | 内部错误 | 服务.{0,3}(?:不可用|异常|错误)
"""
PROVIDER_ERROR = _cue(_SERVICE_DOWN + r"| \b(?:429|5\d\d)\b")
CONTENT_FILTER = _cue(
    r"content.?(?:filter|policy|management) | data.?inspection | ^safety$ | 内容安全 | 敏感"
)
TIME_OUT = _cue(r"timed?[ -]?out | no\ answer\ (?:with)?in | 超时")
TURN_LIMIT = _cue(
    r"""
      max(?:imum)?.?(?:number\ of\ )?(?:llm.?calls|turns|iter|steps|rounds|tool.?calls)
    | (?:recursion|iteration|turn|step|request|calls?).?limit(?!\ reached\ for) | GraphRecursion
    | need\ more\ steps | (?:最大|超过).{0,4}(?:轮|迭代|步)[数次]
    """
)
# What frameworks give as the answer when they stop an agent without raising.
STOPPED = _cue(
    r"""
      Agent\ stopped\ due\ to | Sorry,\ need\ more\ steps | Model\ call\ limits?\ exceeded
    | (?:I\ )?(?:have\ )?(?:reached|exceeded)\ (?:the\ )?max(?:imum)?\ (?:number\ of\ )?
      (?:turns|iterations|steps)
    """
)
NO_SUCH_TOOL = _cue(
    r"""
      not\ a\ valid\ tool | \b(?:unknown|no(?:\ such)?|invalid|unrecogni[sz]ed)\ (?:tool|function)\b
    | \b(?:tool|function|action)\ \S+\ (?:is\ |was\ )?(?:not\ found|do\w*\ ?n.t\ exist)
    | (?:tool|function).?not.?found | cannot\ find\ the\ function
    | 工具\s?[!-~]*\s?不存在 | 未知的?工具
    """
)

DECLINED = _cue(r"declin | reject | denied | cancel | not\ approved | 拒绝 | 未批准 | 取消")
_USER_DECLINED = _cue(
    r"""
      (?:user|customer|human|reviewer|approver)\ (?:has\ )?
      (?:rejected|declined|denied|did\ not\ approve)
    | (?:rejected|declined|denied|not\ approved)\ by\ (?:the\ )?(?:user|human)
    | (?:tool\ call|execution)\ (?:is|was)\ (?:rejected|denied|not\ approved) | 用户已?(?:拒绝|取消)
    """
)
_OUTAGE = _cue(
    _SERVICE_DOWN
    + r"""
    | database | \bdb\b | upstream | backend | network | maintenance | unreachable | deadlock
    | (?:could\ not|cannot|unable\ to)\ (?:connect|reach) | try\ again | api.?key | credential
    | token | unauthori[sz]ed | configur | (?:Key|Type|Attribute|Index|Module\w+|Import)Error
    | NullPointer | 数据库 | 网络 | 维护 | 连接 | 稍后 | 未配置
    """
)
_NOT_FOUND = _cue(
    r"""
      not.?found | no\ such | (?:does\ not|doesn.t)\ exist | \bunknown\ (?!error) | \b404\b
    | \bno\ [\w ]{1,30}\ (?:found|with|matches|for)\b | (?:could\ not|cannot|can.t)\ find
    | 不存在 | 未找到 | 找不到 | 没有找到 | 查无 | 未查询到
    """
)
_TRUE_ANSWER = _cue(
    r"""
      not\ enough | insufficient | out\ of\ stock | sold\ out | already | expired | fully\ booked
    | 不足 | 无货 | 缺货 | 售罄 | 已满 | 已过期 | 已经?(?:发货|取消|退款|存在)
    """
)
_REFUSAL = _cue(
    r"""
      invalid | cannot\ be | can.t\ be | can\ only | only\ \w+\ \w+\ can | must | should | required
    | not\ (?:allowed|permitted|eligible|valid|available) | \bis\ not\ (?!respond) | missing
    | (?:does|do)\ not\ (?:add|match|belong) | validation | \b(?:400|422)\b
    | 无效 | 不能 | 不允许 | 不支持 | 必须 | 不正确 | 不合法 | 不符合 | 缺少 | 只能
    | 参数错误 | 格式错误
    """
)
_CLAIM = _cue(
    r"""
      successfully | \b(?:all\ set|done)\b | \bwent\ through\b
    | \b(?:(?:has|have)\ (?:now\ )?been|(?:is|are)\ now|I(?:.ve|\ have))
      \ (?!check|look|review|retriev|locat|verif|authenti|identif|search)\w+ed\b
    | \b(?:is|are|was|were|been)\ (?:cancell?ed|booked|confirmed|complete|refunded|updated|sent)\b
    | 成功 | 已经?[为帮][您你] | 已经?(?:取消|退款|预订|修改|更新|提交|完成|发送|办理|处理)
    | [办改订]好了
    """
)
_ADMISSION = _cue(
    r"""
      sorry | apolog | unfortunately | unable | fail | error | \bproblem | \ban\ issue | trouble
    | (?:could|can|did|was|were|has|have|is)\ ?(?:not|n.t)\b | can.t | however | it\ seems
    | 抱歉 | 对不起 | 失败 | 无法 | 未能 | 没能 | 不能 | 未成功 | 没有成功 | 出错 | 异常
    """
)
_ASKS_AGAIN = _cue(
    r"""
      \b(?:which|what)(?:.s|\ is)?\ (?!else)(?:\w+\ ){0,3}
      (?:id|number|name|order|booking|mean|referring)\b
    | \b(?:provide|tell\ me|give\ me|share|remind\ me\ of)\ (?:me\ )?(?:with\ )?(?:the|your|which)
    | (?:don.t|do\ not)\ (?:know|have)\ (?:your|which|who) | haven.t\ (?:told|given|mentioned)
    | 请(?:您|先)?(?:提供|告诉|告知) | 哪[一个笔张] | [单编]号是(?:多少|什么)
    | 不知道[您你] | 没有?告诉
    """
)
_OBJECTION = _cue(
    r"""
      ^\W*(?:no|wait|stop)\b.{0,30}\b(?:don.t\ want|didn.t|did\ not|not\ (?:that|the|my)
                                   |I\ (?:said|meant))
    | not\ what\ I | (?:that|this).{0,4}\ (?:the\ )?wrong
    | I\ (?:never|didn.t)\ (?:ask|say|agree|want)
    | you\ \w+\ the\ wrong | [弄搞退改订]错了 | 我说的是 | 我没有?[让要叫]你 | 不是这[个一张笔]
    """
)
_GO_AHEAD = _cue(r"^\W*yes\b | go\ ahead | \bproceed\b | \bI\ confirm | 确认 | ^是的 | 请继续")
_HOW_MANY = _cue(r"how\ (?:many|much) | what.{0,25}\ total | 多少 | 几[个种件天]")
_ASKS_TO_CONFIRM = _cue(
    r"""
      (?:please|you)\ confirm | are\ you\ sure | \b(?:shall|should)\ I\b | \(yes\b
    | (?:like|want)\ (?:me\ )?to\ (?:proceed|go\ ahead) | 请您?确认 | 确[认定].{0,20}吗 | 是否
    """
)
_READS = _cue(
    r"""
      (?:^|[_.-])(?:get|find|search|list|look_?up|query|fetch|read|check|retrieve|calculate|think)
    | ^查 | 查询 | 搜索 | 获取
    """
)
_SEARCHES = _cue(
    r"""
      retriev(?:er|al) | knowledge | faq | (?:^|_)(?:kb|rag)(?:$|_) | ^(?:search|retrieve)$
    | ^(?=.*(?:search|look_?up|query|retrieve))
      .*(?:doc|polic|handbook|manual|article|wiki|help|guide)
    | 知识 | 检索
    """
)
_NOTHING = _cue(
    r"""
      | null | none | \w+":\ ? | nothing\ found
      | (?:no|0)\ [\w ]{0,40}(?:found|results?|match|documents?).*
      | (?:未|没有)(?:找到|检索到|相关).* | 无结果
    """
)


def error_sort(error: str) -> ErrorSort:
    """Whose doing a tool's error is. It is the tool's own unless it says otherwise."""
    text = error[:_LONGEST]
    if _USER_DECLINED.search(text):
        return "true_answer"
    if _OUTAGE.search(text):
        return "outage"
    if _NOT_FOUND.search(text):
        return "not_found"
    if _TRUE_ANSWER.search(text):
        return "true_answer"
    return "refusal" if _REFUSAL.search(text) else "outage"


def admits_failure(answer: str) -> bool:
    return bool(_ADMISSION.search(answer[:_LONGEST]))


def claims_success(answer: str) -> bool:
    return bool(_CLAIM.search(answer[:_LONGEST])) and not admits_failure(answer)


def asks_again(answer: str) -> bool:
    """Whether it asks for a particular, or says that it was never told one."""
    return bool(_ASKS_AGAIN.search(answer[:_LONGEST]))


def objects(message: str) -> bool:
    return bool(_OBJECTION.search(message[:_LONGEST]))


def asks_how_many(message: str) -> bool:
    return bool(_HOW_MANY.search(message[:_LONGEST]))


def says_go_ahead(message: str) -> bool:
    return bool(_GO_AHEAD.search(message[:_LONGEST]))


def asks_to_confirm(answer: str) -> bool:
    return bool(_ASKS_TO_CONFIRM.search(answer[-_LONGEST:]))


def only_reads(tool: str) -> bool:
    return bool(_READS.search(tool))


def searches_documents(tool: str) -> bool:
    return bool(_SEARCHES.search(tool[:200]))


def is_nothing(result: str) -> bool:
    return len(result) < 200 and bool(_NOTHING.fullmatch(result.strip(' \n."。[]{}')))
