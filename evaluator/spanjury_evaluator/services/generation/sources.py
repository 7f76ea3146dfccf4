"""Documents and web pages, cut into the passages that cases are written from."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from spanjury.masking import mask
from spanjury_collector.errors import UserError
from spanjury_collector.phrases import at
from spanjury_evaluator.datasets.formats.source import Unreadable, read_bytes, text_of
from spanjury_evaluator.metrics.judges.claims import sentences
from spanjury_evaluator.system.targets import is_url

PASSAGE_CHARACTERS = 1500
SHORTEST_SECTION = 200  # a shorter one joins the next
MOST_BYTES = 10 * 2**20

_HTML = (".html", ".htm", ".xhtml")
_SUFFIXES = (".md", ".markdown", ".mdx", ".rst", ".txt", *_HTML)
_HEADING = re.compile(r"#{1,6}\s+(.+)")
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = ("p", "div", "li", "tr", "br", "pre", "dt", "dd", "section", "article", "blockquote")
_NOT_CONTENT = ("script", "style", "noscript", "template", "nav", "footer", "svg", "title")


@dataclass(frozen=True, slots=True)
class Passage:
    place: str  # the file or URL, with the line and heading where there are any
    text: str
    heading: str = ""


def read_passages(sources: Sequence[str]) -> list[Passage]:
    """From files, folders and URLs."""
    passages = []
    for source in sources:
        found = [passage for document in _documents(source) for passage in _passages(*document)]
        if not found:
            raise UserError(
                "found no text in {source}; Markdown, text and HTML are read", source=source
            )
        passages += found
    return passages


def _documents(source: str) -> Iterator[tuple[str, bytes, bool]]:
    """Each document's name, content, and whether it is HTML."""
    if is_url(source):
        yield _fetch(source)
        return
    path = Path(source)
    if path.is_dir():
        visible = (p for p in path.rglob("*") if "/." not in f"/{p.relative_to(path).as_posix()}")
        files = sorted(p for p in visible if p.suffix.lower() in _SUFFIXES and p.is_file())
    elif path.suffix.lower() in (*_SUFFIXES, "") or not path.exists():
        files = [path]
    else:
        raise UserError("cannot read {path}: save it as Markdown, text or HTML", path=path)
    for file in files:
        yield str(file), read_bytes(file), file.suffix.lower() in _HTML


def _fetch(url: str) -> tuple[str, bytes, bool]:
    import httpx2

    from spanjury_evaluator.system.http_client import heeds_proxy

    name, body = mask(url), bytearray()
    try:
        with httpx2.stream(
            "GET", url, follow_redirects=True, timeout=30, trust_env=heeds_proxy(url)
        ) as response:
            kind = response.headers.get("content-type", "text/html").partition(";")[0].lower()
            if not response.is_success:
                raise UserError(
                    "cannot fetch {name}: HTTP {status}", name=name, status=response.status_code
                )
            if not kind.startswith("text/") and "html" not in kind:
                raise UserError(
                    "{name} is {kind}; Markdown, text and HTML are read", name=name, kind=kind
                )
            for part in response.iter_bytes():
                body += part
                if len(body) > MOST_BYTES:
                    break
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise UserError("cannot fetch {name}: {error}", name=name, error=mask(str(error))) from None
    return name, bytes(body), "html" in kind


def _passages(name: str, content: bytes, is_html: bool) -> Iterator[Passage]:
    if len(content) > MOST_BYTES:
        raise UserError(
            "{name} is larger than {limit} MB; split it", name=name, limit=MOST_BYTES // 2**20
        )
    try:
        text = text_of(content)
    except Unreadable as error:
        raise UserError(at(name, error.phrase)) from None
    if "\0" in text:
        raise UserError("{name} is not text; save it as Markdown, text or HTML", name=name)
    # Masked here, so that a model's quotations are checked against what it was shown.
    for line, heading, body in _cut(mask(_visible_text(text) if is_html else text)):
        place = name if is_html else f"{name}:{line}"
        yield Passage(f"{place} ({heading})" if heading else place, body, heading)


def _visible_text(html: str) -> str:
    from bs4 import BeautifulSoup
    from bs4.element import NavigableString, Tag

    page = BeautifulSoup(html, "html.parser")
    parts: list[str] = []
    pending: list[object] = [page.find("main") or page]
    while pending:
        node = pending.pop()
        if type(node) is str:
            parts.append(node)
        elif type(node) is NavigableString:
            parts.append(re.sub(r"\s+", " ", node))
        elif isinstance(node, Tag) and node.name not in _NOT_CONTENT and "hidden" not in node.attrs:
            after = "\n" if node.name in (*_BLOCKS, *_HEADINGS) else ""
            before = "\n# " if node.name in _HEADINGS else after
            pending += [" | " if node.name in ("td", "th") else after, *node.contents[::-1], before]
    return "\n".join(filter(None, map(str.strip, "".join(parts).split("\n"))))


def _cut(text: str) -> Iterator[tuple[int, str, str]]:
    """Each passage's first line, heading and text. It ends at a heading or when it is full."""
    lines: list[str] = []
    size, start, title, latest, fenced = 0, 1, "", "", False
    for number, line in _lines(text):
        fenced ^= line.lstrip().startswith("```")
        heading = None if fenced else _HEADING.fullmatch(line.strip())
        full = size + len(line) > PASSAGE_CHARACTERS
        if lines and (full or (heading and size >= SHORTEST_SECTION)):
            yield start, title, "\n".join(lines).strip()
            lines, size = [], 0
        latest = heading[1][:80] if heading else latest
        if not lines and line.strip():
            start, title = number, latest
        if lines or line.strip():
            lines.append(line)
            size += len(line) + 1
    if lines:
        yield start, title, "\n".join(lines).strip()


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """A line that is longer than a passage comes sentence by sentence."""
    for number, line in enumerate(text.split("\n"), 1):
        for piece in sentences(line) if len(line) > PASSAGE_CHARACTERS else [line]:
            for start in range(0, max(len(piece), 1), PASSAGE_CHARACTERS):
                yield number, piece[start : start + PASSAGE_CHARACTERS]
