"""`otel-config.yaml`: the part of the OpenTelemetry Collector's configuration that we run."""

import os
import re
import ssl
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote, urlsplit

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    ValidationError,
    field_validator,
    model_validator,
)

from spanjury_collector.errors import BadValue, UserError, phrase_of
from spanjury_collector.hosts import is_loopback
from spanjury_collector.phrases import Phrase, at, joined
from spanjury_collector.store.connection import Server

DEFAULT_FILE = Path("otel-config.yaml")
_VARIABLE = re.compile(r"\$\$|\$\{(?:env:)?(\w+)(?::-([^}]*))?\}|\$\{[^}]*\}")
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


class _Block(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _bare_key_means_defaults(cls, value: object) -> object:
        if isinstance(value, dict):
            return {key: {} if item is None else item for key, item in value.items()}
        return value


Text = Annotated[str, BeforeValidator(lambda value: "" if value == {} else value)]


class Tls(_Block):
    cert_file: FilePath
    key_file: FilePath

    @model_validator(mode="after")
    def _usable(self) -> Self:
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError:
            raise BadValue("not a PEM certificate with its unencrypted key") from None
        return self


class Auth(_Block):
    authenticator: Literal["bearertokenauth"]


class Listener(_Block):
    endpoint: str
    tls: Tls | None = None
    auth: Auth | None = None

    @field_validator("endpoint")
    @classmethod
    def _host_and_port(cls, endpoint: str) -> str:
        if not (found := re.fullmatch(r"[^/\s]*:(\d+)", endpoint)) or int(found[1]) > 65535:
            raise BadValue("expected HOST:PORT, such as 127.0.0.1:4317")
        return endpoint

    @property
    def host(self) -> str:
        host = self.endpoint.rpartition(":")[0].strip("[]")
        return {"": "0.0.0.0", "localhost": "127.0.0.1"}.get(host, host)

    @property
    def port(self) -> int:
        return int(self.endpoint.rpartition(":")[2])

    def at(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"


class Grpc(Listener):
    endpoint: str = "127.0.0.1:4317"


class Http(Listener):
    endpoint: str = "127.0.0.1:4318"


class Protocols(_Block):
    grpc: Grpc | None = None
    http: Http | None = None


class Otlp(_Block):
    protocols: Protocols = Protocols(grpc=Grpc(), http=Http())


class Receivers(_Block):
    otlp: Otlp = Otlp()


class ClickHouse(_Block):
    endpoint: Text = ""
    database: Text = ""
    username: Text = ""
    password: Text = ""
    cluster_name: Text = ""
    ttl: int = 0  # seconds
    # These keep the Go collector to our tables and our durability. Other values cannot be run.
    create_schema: Literal[False] = False
    async_insert: Literal[False] = False
    traces_table_name: Literal["otel_traces"] = "otel_traces"
    logs_table_name: Literal["otel_logs"] = "otel_logs"

    @field_validator("ttl", mode="before")
    @classmethod
    def _duration(cls, value: object) -> int:
        if value in (0, "0", "", {}):
            return 0
        if not re.fullmatch(r"(\d+[dhms])+", str(value)):
            raise BadValue("expected a duration with its unit, such as 720h")
        seconds = sum(int(n) * _SECONDS[unit] for n, unit in re.findall(r"(\d+)(\w)", str(value)))
        if seconds > 50 * 365 * 86400:  # the expiry date would wrap around
            raise BadValue("at most 50 years; 0 keeps everything")
        return seconds

    @property
    def url(self) -> str:
        """The server's URL with every setting in it, or nothing for the embedded store."""
        if not (endpoint := os.environ.get("SPANJURY_CLICKHOUSE_URL") or self.endpoint):
            return ""
        Server.parse(endpoint)
        url = urlsplit(endpoint.strip())
        if (self.username or self.password) and not url.username:
            login = f"{quote(self.username or 'default', '')}:{quote(self.password, '')}"
            url = url._replace(netloc=f"{login}@{url.netloc}")
        if self.database and not url.path.strip("/"):
            url = url._replace(path=f"/{self.database}")
        if self.cluster_name and not url.query:
            url = url._replace(query=f"cluster={self.cluster_name}")
        return url.geturl()


class Exporters(_Block):
    clickhouse: ClickHouse = ClickHouse()


class BearerToken(_Block):
    token: Text = ""


class Extensions(_Block):
    bearertokenauth: BearerToken | None = None


class Pipeline(_Block):
    receivers: list[Literal["otlp"]] = Field(["otlp"], min_length=1)
    exporters: list[Literal["clickhouse"]] = Field(["clickhouse"], min_length=1)


class Pipelines(_Block):
    traces: Pipeline | None = None
    logs: Pipeline | None = None


class Service(_Block):
    extensions: list[Literal["bearertokenauth"]] = []
    pipelines: Pipelines = Pipelines(traces=Pipeline(), logs=Pipeline())


class Config(_Block):
    receivers: Receivers = Receivers()
    exporters: Exporters = Exporters()
    extensions: Extensions = Extensions()
    service: Service = Service()

    @property
    def protocols(self) -> Protocols:
        return self.receivers.otlp.protocols

    @property
    def token(self) -> str:
        own = self.extensions.bearertokenauth or BearerToken()
        return (os.environ.get("SPANJURY_TOKEN") or own.token).strip()


def load_config(
    path: Path | None = None, *, grpc_port: int | None = None, http_port: int | None = None
) -> Config:
    """Read `path`, or else ./otel-config.yaml if there is one. Ports given here win."""
    path = _chosen(path)
    config = _read(path) if path else Config()
    protocols = config.protocols
    if grpc_port is not None:
        protocols.grpc = protocols.grpc or Grpc()
        protocols.grpc.endpoint = protocols.grpc.at(grpc_port)
    if http_port is not None:
        protocols.http = protocols.http or Http()
        protocols.http.endpoint = protocols.http.at(http_port)
    if not (listeners := [each for each in (protocols.grpc, protocols.http) if each]):
        raise UserError("{path}: receivers.otlp.protocols names neither grpc nor http", path=path)
    if config.extensions.bearertokenauth and not config.token:
        raise UserError(
            "{path}: extensions.bearertokenauth.token is empty; set SPANJURY_TOKEN", path=path
        )
    for listener in listeners:
        if not config.token and (listener.auth or not is_loopback(listener.host)):
            raise UserError(
                "listening on {endpoint} needs a token: set SPANJURY_TOKEN",
                endpoint=listener.endpoint,
            )
    return config


def configured_token(path: Path | None = None) -> str:
    """The token that the user set, if any. The file's other keys do not matter here."""
    path = _chosen(path)
    return (_read(path, token_only=True) if path else Config()).token


def _chosen(path: Path | None) -> Path | None:
    return path or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would keep only the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{name} is given twice", problem_mark=key.start_mark
                )
            seen.add(name)
        return super().construct_mapping(node, deep)


def _read(path: Path, *, token_only: bool = False) -> Config:
    try:
        document = yaml.load(path.read_bytes(), _Loader)
        if token_only:
            match document:
                case {"extensions": {"bearertokenauth": block}}:
                    document = {"extensions": {"bearertokenauth": block}}
                case _:
                    document = {}
        return Config.model_validate(_expand(document) or {})
    except OSError as error:
        raise UserError("cannot read {path}: {reason}", path=path, reason=error.strerror) from None
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = Phrase("{path}, line {line}", path=path, line=mark.line + 1) if mark else path
        problem = getattr(error, "problem", None) or Phrase("the file is not UTF-8 YAML")
        raise UserError(at(place, problem)) from None
    except ValidationError as error:
        faults = joined("; ", map(_describe, error.errors()))
        raise UserError(at(path, faults)) from None


def _describe(fault: Any) -> Phrase:
    key = ".".join(map(str, fault["loc"])) or Phrase("the file")
    if fault["type"] == "extra_forbidden":
        return Phrase("{key} is not supported", key=key)
    if fault["type"] == "literal_error":
        given, allowed = fault["input"], fault["ctx"]["expected"]
        return at(
            key, Phrase("{given!r} is not supported, only {allowed}", given=given, allowed=allowed)
        )
    if fault["type"] == "model_type":
        return Phrase("{key} must hold keys and values", key=key)
    ours = fault["type"] == "value_error"
    return at(key, phrase_of(fault["ctx"]["error"]) if ours else fault["msg"])


def _expand(value: object) -> object:
    """Fill in `${env:NAME}` and `${env:NAME:-default}`, after parsing so that values stay text."""
    if isinstance(value, dict):
        return {key: _expand(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_expand, value))
    if isinstance(value, str):
        return _VARIABLE.sub(_variable, value)
    return value


def _variable(found: re.Match[str]) -> str:
    if not found[1] and found[0] != "$$":
        raise yaml.MarkedYAMLError(problem=f"{found[0]} is not supported, only ${{env:NAME}}")
    return (os.environ.get(found[1]) or found[2] or "") if found[1] else "$"
