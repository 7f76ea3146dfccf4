"""Posting alerts to Slack, DingTalk, Feishu, WeCom or any other listener."""

import base64
import hmac
import logging
import re
import time
from typing import Any
from urllib.parse import quote, urlsplit

from spanjury.attributes import Module
from spanjury.masking import mask
from spanjury_collector.errors import UserError
from spanjury_collector.hosts import is_loopback
from spanjury_collector.phrases import Phrase, Stored, at
from spanjury_collector.store import Store
from spanjury_evaluator.diagnosis.advice import advice_for
from spanjury_evaluator.domain.alert import Alert, IssueNews
from spanjury_evaluator.domain.settings.sampling import Webhook, WebhookFormat
from spanjury_evaluator.domain.units import show
from spanjury_evaluator.services.production.alerts import alert_records
from spanjury_evaluator.system.variables import with_variables

_HOSTS: dict[str, WebhookFormat] = {
    "oapi.dingtalk.com": "dingtalk",
    "open.feishu.cn": "feishu",
    "open.larksuite.com": "feishu",
    "qyapi.weixin.qq.com": "wecom",
}

log = logging.getLogger(__name__)


def headline(alert: Alert, event: str = "fired") -> Phrase:
    if alert.issue:
        return _about_issue(alert, alert.issue)
    watched = Phrase(
        "the pass rate" if alert.judged else "the share of sessions with no fault found"
    )
    if alert.watch != "overall":
        # Chinese cannot say that a module fell, so it names the module's rate.
        is_module = alert.watch in tuple(Module)
        chinese = advice_for(alert.watch).title.in_language("zh") + watched.in_language("zh")
        watched = Stored(alert.watch, chinese if is_module else alert.watch)
    shares = {"rate": alert.rate, "baseline": alert.baseline, "below": alert.rule.below}
    shown = {k: show(v, "share") for k, v in {**shares, "now": alert.recovered_rate}.items()}
    facts = {"agent": alert.agent, "watch": watched, "sessions": alert.sessions, **shown}
    if event == "recovered":
        return Phrase("{agent}: {watch} has recovered to {now}", **facts)
    if alert.rule.below is None:
        return Phrase(
            "{agent}: {watch} fell to {rate} from {baseline} ({sessions} sessions)", **facts
        )
    return Phrase("{agent}: {watch} is {rate}, below {below} ({sessions} sessions)", **facts)


def _about_issue(alert: Alert, issue: IssueNews) -> Phrase:
    name: Phrase = Stored(issue.name, issue.name_zh)
    if issue.certainty in ("inferred", "suggested"):
        name = Phrase("{title} (not proved)", title=name)
    facts = {"id": issue.id, "title": name, "sessions": alert.sessions}
    news = (
        Phrase("New issue {id} in {sessions} sessions: {title}", **facts)
        if issue.status == "new"
        else Phrase("Issue {id} has regressed in {sessions} sessions: {title}", **facts)
    )
    if issue.others:
        news = Phrase("{news}; {n} more are new or have regressed", news=news, n=issue.others)
    return at(alert.agent, news) if alert.agent else news


def resolved(webhook: Webhook) -> Webhook:
    """With `${env:NAME}` filled in, since a webhook's address is its password."""
    stated = (webhook.url, webhook.secret or "")
    url, secret = (with_variables(text, "sampling.webhook") for text in stated)
    if not re.match(r"https?://[^\s/]", url):
        raise UserError("sampling.webhook must be an http or https URL")
    format = webhook.format or _HOSTS.get(urlsplit(url).hostname or "", "slack")
    return webhook.model_copy(update={"url": url, "secret": secret, "format": format})


def post_alerts(store: Store, webhook: Webhook, dashboard_url: str) -> None:
    """Post, in order, what the webhook has not yet taken. After a failure the next pass goes on."""
    records = alert_records(store)
    for alert in sorted(records.all().values(), key=lambda alert: alert.fired_at):
        for event in alert.unposted:
            if fault := _post(webhook, *_request(alert, event, webhook, dashboard_url)):
                log.warning("the webhook did not take an alert, which is kept: %s", fault)
                return
            alert = alert.model_copy(update={"unposted": alert.unposted[1:]})
            records.put({alert.id: alert})


def _request(
    alert: Alert, event: str, webhook: Webhook, dashboard_url: str
) -> tuple[dict[str, Any], dict[str, str]]:
    """The body, and what to add to the query string."""
    examples = [id for id in alert.examples if event == "fired" and mask(id) == id]
    links = [f"{dashboard_url.rstrip('/')}/session?id={quote(id, safe='')}" for id in examples]
    alert = alert.model_copy(update={"agent": _harmless(alert.agent)})
    news = _harmless(headline(alert, event).in_language(webhook.language), 1000)
    text = "\n".join([f"[Spanjury] {news}", *links])
    if webhook.format == "slack":
        shown = {"id", "agent", "watch", "rate", "baseline", "sessions", "fired_at"}
        about = alert.model_dump(mode="json", include=shown | {"recovered_at", "recovered_rate"})
        if alert.issue:
            about["issue"] = alert.issue.model_dump(include={"id", "status", "others"})
        return {"text": text, "alert": {**about, "event": event, "examples": links}}, {}
    seconds, secret = int(time.time()), webhook.secret
    if webhook.format == "feishu":
        signed = {"timestamp": str(seconds), "sign": _sign(f"{seconds}\n{secret}", "")}
        return {"msg_type": "text", "content": {"text": text}, **(signed if secret else {})}, {}
    body = {"msgtype": "text", "text": {"content": text}}
    if secret and webhook.format == "dingtalk":
        stamp = str(seconds * 1000)
        return body, {"timestamp": stamp, "sign": _sign(secret, f"{stamp}\n{secret}")}
    return body, {}


def _harmless(text: str, most: int = 200) -> str:
    """Names come from spans, and all four services read <...> as a mention or a link."""
    return re.sub(r"[<>&@\x00-\x1f]", " ", mask(text))[:most]


def _sign(key: str, message: str) -> str:
    return base64.b64encode(hmac.digest(key.encode(), message.encode(), "sha256")).decode()


def _post(webhook: Webhook, body: dict[str, Any], query: dict[str, str]) -> str | None:
    """What went wrong, if anything, in words that do not give the URL away."""
    import httpx2

    try:
        url = httpx2.URL(webhook.url)
        url = url.copy_merge_params(query) if query else url
        # A proxy cannot reach this machine's own listener.
        reply = httpx2.post(url, json=body, timeout=10, trust_env=not is_loopback(url.host))
        if not reply.is_success:
            return f"HTTP {reply.status_code}"
        # The Chinese services refuse a message with status 200 and a code.
        said = {} if webhook.format == "slack" else reply.json()
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        return type(error).__name__
    code = isinstance(said, dict) and (said.get("errcode") or said.get("code"))
    return f"code {code}: {said.get('errmsg') or said.get('msg')}" if code else None
