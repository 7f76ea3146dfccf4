from base64 import b64encode

import pytest

from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.traces.attachments import MAX_FILE_BYTES
from tests.traces.spans import agent, chat, read, says, span, turn_of

DATA = b64encode(b"\x89PNG\r\n\x1a\n\xfb\xff\xfe").decode()
URL = f"data:image/png;base64,{DATA}"
URL_SAFE = DATA.replace("+", "-").replace("/", "_")


def with_part(part):
    return [{"role": "user", "parts": [{"type": "text", "content": "What is it?"}, part]}]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": DATA},
        {"type": "uri", "modality": "image", "uri": URL},
        {"type": "image_url", "image_url": {"url": URL}},
        {"type": "input_image", "image_url": URL},
        {"type": "file", "file": {"file_data": URL}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": DATA}},
        {"type": "image", "base64": DATA, "mime_type": "image/png"},
        {"type": "image", "image": DATA, "mediaType": "image/png"},
        {"type": "binary", "media_type": "image/png", "content": DATA},
        {"image": {"format": "png", "source": {"bytes": DATA}}},
        {"text": None, "inline_data": {"mime_type": "image/png", "data": URL_SAFE}},
    ],
)
def test_an_inline_image_is_kept(part):
    turn = turn_of(chat(0, 9, prompt=with_part(part), reply="A bike."))
    assert turn.input == "What is it?"
    assert [file.model_dump() for file in turn.attachments] == [
        {"kind": "image", "name": None, "media_type": "image/png", "data": DATA}
    ]


def test_a_session_holds_an_image_once_and_prints_none():
    first = with_part({"type": "image_url", "image_url": {"url": URL}})
    later = [*first, says("assistant", "A bike."), says("user", "Which make?")]
    roots = agent(0, 10, question=first), agent(20, 30, question=later)
    trace = read(*roots, chat(1, 9, roots[0], first, "A bike."), chat(21, 29, roots[1], later, "X"))
    assert [len(turn.attachments) for turn in trace.turns] == [1, 0]
    assert trace.model_dump_json().count(DATA) == 1
    assert EvalTrace.model_validate_json(trace.model_dump_json()) == trace
    assert DATA not in str(trace.with_messages())


@pytest.mark.parametrize(
    ("content", "is_kept"),
    [
        (lambda: b64encode(bytes(MAX_FILE_BYTES)).decode(), True),
        (lambda: b64encode(bytes(MAX_FILE_BYTES + 1)).decode(), False),
        (lambda: DATA[:-3], False),
        (lambda: "<not serializable>", False),
    ],
)
def test_a_file_that_is_too_large_or_cut_keeps_only_its_name(content, is_kept):
    part = {"type": "blob", "mime_type": "image/png", "content": content()}
    (file,) = turn_of(agent(0, 9, question=with_part(part))).attachments
    assert (file.media_type, file.data is not None) == ("image/png", is_kept)


def test_the_text_beside_a_hidden_image_is_read():
    at = "llm.input_messages.0.message.contents"
    attributes = {
        "openinference.span.kind": "LLM",
        f"{at}.0.message_content.type": "text",
        f"{at}.0.message_content.text": "What is it?",
        f"{at}.1.message_content.type": "image",
        f"{at}.1.message_content.image.image.url": "__REDACTED__",
    }
    turn = turn_of(span("ChatCompletion", 0, 9, attributes=attributes))
    assert turn.input == "What is it?"
    assert [(file.kind, file.name, file.data) for file in turn.attachments] == [
        ("image", None, None)
    ]


@pytest.mark.parametrize(
    "document",
    [
        {"id": "9f", "content": "30 days", "metadata": {"source": "returns.md", "url": "x"}},
        {"id": "9f", "text": "30 days", "metadata": '{"file_name": "returns.md"}'},
        {"id": "9f", "content": "30 days", "source": "returns.md"},
        {"lc": 1, "id": ["Document"], "kwargs": {
            "id": "9f", "page_content": "30 days", "metadata": {"source": "returns.md"}}},
    ],
)  # fmt: skip
def test_a_chunk_knows_its_source(document):
    found = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": [document]}
    (chunk,) = read(span("search", 0, 9, attributes=found)).retrieved
    assert (chunk.id, chunk.source, chunk.text) == ("9f", "returns.md", "30 days")
