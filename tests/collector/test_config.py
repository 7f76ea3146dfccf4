"""otel-config.yaml."""

from pathlib import Path

import pytest

from spanjury_collector.errors import UserError
from spanjury_collector.server import Config, load_config
from spanjury_collector.store.connection import Server

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load(home):
    def from_text(text, encoding="utf-8"):
        Path("otel-config.yaml").write_text(text, encoding)
        return load_config()

    return from_text


def test_the_shipped_file_holds_the_defaults(home):
    shipped, plain = load_config(ROOT / "otel-config.yaml"), load_config()
    assert shipped.model_dump(exclude={"exporters"}) == plain.model_dump(exclude={"exporters"})
    assert (shipped.exporters.clickhouse.url, shipped.exporters.clickhouse.ttl) == ("", 0)
    assert (plain.protocols.grpc.host, plain.protocols.http.host) == ("127.0.0.1", "127.0.0.1")


def test_the_compose_file_needs_only_its_token(monkeypatch):
    monkeypatch.setenv("SPANJURY_TOKEN", "t")
    config = load_config(ROOT / "deploy" / "otel-config.yaml")
    assert (config.protocols.http.host, config.token) == ("0.0.0.0", "t")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_variables_and_bare_keys(load, monkeypatch, encoding):
    monkeypatch.setenv("PASSWORD", "p@ss: #/${env:X}")
    config = load(
        """# 配置
receivers: {otlp: {protocols: {http: }}}
exporters:
  clickhouse:
    endpoint: https://${env:NO_SUCH_HOST:-db.example}
    username: me$$
    password: ${env:PASSWORD}
    database: otel
    cluster_name: main
    ttl: 48h30m
""",
        encoding,
    )
    assert (config.protocols.grpc, config.protocols.http.port) == (None, 4318)
    assert config.exporters.clickhouse.ttl == 48 * 3600 + 1800
    server = Server.parse(config.exporters.clickhouse.url)
    assert server == Server("db.example", 8443, True, "me$", "p@ss: #/${env:X}", "otel", "main")


def test_an_empty_file_is_the_defaults(load):
    assert load("") == Config()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("processors: {batch: }", "processors is not supported"),
        (
            "receivers: {jaeger: }\nfoo: 1",
            "receivers.jaeger is not supported; foo is not supported",
        ),
        (
            "receivers: {otlp: {protocols: {http: {cors: }}}}",
            "protocols.http.cors is not supported",
        ),
        ("receivers: {otlp: {protocols: }}", "neither grpc nor http"),
        ("receivers: {otlp: {protocols: {grpc: {endpoint: 4317}}}}", "expected HOST:PORT"),
        ("receivers: {otlp: {protocols: {grpc: {endpoint: '0.0.0.0:1'}}}}", "needs a token"),
        ("receivers: {otlp: {protocols: {http: {endpoint: ':1'}}}}", "needs a token"),
        (
            "receivers: {otlp: {protocols: {http: {auth: {authenticator: bearertokenauth}}}}}",
            "token",
        ),
        ("extensions: {bearertokenauth: {token: '${env:NO_SUCH_TOKEN}'}}", "token is empty"),
        ("extensions: {bearertokenauth: {token: '${file:secret}'}}", r"\$\{file:secret\} is not"),
        ("service: {pipelines: {traces: {exporters: [debug]}}}", "'debug' is not supported"),
        ("exporters: {clickhouse: {ttl: 30}}", "ttl: expected a duration"),
        ("exporters: {clickhouse: {async_insert: true}}", "async_insert: True is not supported"),
        ("exporters: {clickhouse: {ttl: 1h}}\nexporters: {}", "line 2: exporters is given twice"),
        ("a: 1\n\tb: 2", "line 2"),
        ("- 1", "must hold keys"),
    ],
)
def test_faults_are_named(load, text, message):
    with pytest.raises(UserError, match=message) as raised:
        load(text)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    ["tcp://u:secret@h:9000", "h:8123", "http://u:secret@h:x", "http://h/a`b", "http://h?x=1"],
)
def test_a_bad_server_url_is_refused_without_its_password(url):
    with pytest.raises(UserError) as raised:
        Server.parse(url)
    assert "secret" not in str(raised.value)
