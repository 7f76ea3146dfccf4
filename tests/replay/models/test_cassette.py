"""Matching, masking and the file."""

import json
import random
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanjury_collector.errors import UserError
from spanjury_evaluator.replay.models.cassette import Call, Cassette, Place
from spanjury_evaluator.replay.models.deltas import apply, delta

ID, OTHER_ID = "437bcb08-01d1-433d-a247-a86027c0edab", "a9d527f3-9f99-49b0-bb79-7a0a8104b4e8"


def asking(*texts, **more):
    messages = [{"role": "user", "content": text} for text in texts]
    return Call("", "/embeddings", {"model": "m", "messages": messages, **more})


@pytest.fixture(params=["calls.yaml", "calls.json"])
def path(request, tmp_path):
    return tmp_path / request.param


def record(path, *pairs, case="c1"):
    cassette = Cassette(path, path.parent, recording=True)
    for call, reply in pairs:
        cassette.add(Place(case), call, 200, reply, [])
    cassette.save()
    return Cassette(path, path.parent, recording=False)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("at 2025-03-01T09:00:00.123456+08:00.", "at 2027-11-12T10:30:59+08:00."),
        ("Sat Mar  1 09:00:00 2025", "Fri Nov 12 10:30:59 2027"),
        ("datetime(2025, 3, 1, 9, 0, 1, 5)", "datetime(2027, 11, 12, 10, 30)"),
        ("Today is Saturday, March 1, 2025.", "Today is Friday, November 12, 2027."),
        ("Be brief.\nDate: 2025-03-01", "Be brief.\nDate: 2031-01-09"),
        ("Current time: 9:05 AM", "Current time: 11:45 PM"),
        ("今天是2025年3月1日，星期六。", "今天是2027年11月12日，星期五。"),
        ("[2025-03-01] Hello", f"[{date.today()}] Hello"),
        (json.dumps(f"ticket\n{ID}"), json.dumps(f"ticket\n{OTHER_ID}")),
        ("ref 437bcb08 at 1740819600.5", "ref 12345678 at 1826015459.25"),
        ('{"password": "open sesame now"}', '{"password": "correct horse battery"}'),
        ("in /tmp/tmpab3_x9zq/a.txt", "in /tmp/tmp00kd81mm/a.txt"),
    ],
)
def test_fresh_values_do_not_spoil_a_match(tmp_path, old, new):
    cassette = record(tmp_path / "calls.yaml", (asking(old), "yes"))
    assert cassette.find(Place("c1"), asking(new)) == (200, "yes")


@pytest.mark.parametrize(
    ("old", "new", "given", "shown"),
    [
        ("Refund by 2025-03-01.", "Refund by 2025-04-01.", "", '"03" became "04"'),
        ("Open on Monday", "Open on Friday", "", '"Monday" became "Friday"'),
        (f"Find {ID}", f"Find {OTHER_ID}", f"My order is {OTHER_ID}", "437bcb08"),
        ("Order 20250301", "Order 20250302", "", '"20250301" became "20250302"'),
        ("At 09:00:01, say yes", "At 10:00:02, say no", "", '"yes" became "no"'),
        (
            "My password is hunter22",
            "My password is hunter22 and refund it",
            "",
            '"and refund it" was added',
        ),
    ],
)
def test_a_real_change_is_a_miss_that_shows_itself(tmp_path, old, new, given, shown):
    cassette, place = record(tmp_path / "calls.yaml", (asking(old), "yes")), Place("c1", "", given)
    assert cassette.find(place, asking(new)) is None
    why = str(cassette.why_missed(place, asking(new)))
    assert shown in why and "hunter22" not in why


def test_an_edited_case_is_set_beside_the_one_that_has_gone(tmp_path):
    for id in ("A100", "A300"):
        record(path := tmp_path / "calls.yaml", (asking(f"Order {id}"), "yes"), case=id)
    cassette = Cassette(path, tmp_path, recording=False, cases=["A100", "A400"])
    assert '"A300" became "A400"' in str(cassette.why_missed(Place("A400"), asking("Order A400")))


def test_a_reply_is_for_its_own_conversation_and_its_own_id(path):
    first = asking("Yes", previous_response_id="resp_1a2b3c4d5e")
    cassette = record(path, (first, 1), (asking(ID), 2), (asking(OTHER_ID), 3), (asking(ID), 4))
    place = Place("c1")
    assert cassette.find(place, asking("Yes", previous_response_id="resp_9z8y7x6w5v")) is None
    assert [cassette.find(place, asking(id))[1] for id in (OTHER_ID, ID, ID)] == [3, 2, 4]


def test_secrets_and_paths_stay_out_of_the_file_and_come_back_in_a_replay(path, tmp_path_factory):
    def call(password, folder):
        schema = {"properties": {"password": {"type": "string", "minLength": 8}}}
        said = f"My password is {password}", f"Save it in {folder}/notes. I like peanut", "x9y8z7w6"
        return asking(*said, tools=[schema], max_tokens=100)

    def reply(password, folder):
        arguments = {"password": password, "file": f"{folder}/notes", "cookie": "peanut"}
        return {"arguments": json.dumps(arguments | {"api_key": "x9y8z7w6"})}

    record(path, (call("hunter22", path.parent), reply("hunter22", path.parent)))
    assert not any(text in path.read_text() for text in ("hunter22", "x9y8z7w6", str(path.parent)))
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    found = Cassette(path, elsewhere, recording=False).find(Place("c1"), call("s3cr3t!", elsewhere))
    assert found == (200, reply("s3cr3t!", elsewhere))


def test_the_file_is_the_same_in_whatever_order_calls_came(path):
    pairs = [(asking("Hi", *["more " * 40] * (n // 2), f"part {n}"), n) for n in range(8)]
    texts = set()
    for seed in range(3):
        path.unlink(missing_ok=True)
        cassette = Cassette(path, path.parent, recording=True)
        for number, (call, reply) in enumerate(random.Random(seed).sample(pairs, len(pairs))):
            cassette.add(Place(f"c{reply % 2}"), call, 200, reply, [])
            if number % 3 == seed:
                cassette.save()
        cassette.save()
        texts.add(path.read_text())
    assert len(texts) == 1


def test_two_runs_that_record_at_once_lose_nothing(path):
    record(path, (asking("held"), "held"))
    one, other = (Cassette(path, path.parent, recording=True) for _ in range(2))
    for cassette, text in ((one, "a"), (other, "b"), (one, "c")):
        cassette.add(Place("c1"), asking("long " * 50, text), 200, text, [])
        cassette.save()
    cassette = Cassette(path, path.parent, recording=False)
    calls = [asking("held"), *(asking("long " * 50, text) for text in "abc")]
    assert [cassette.find(Place("c1"), call)[1] for call in calls] == ["held", "a", "b", "c"]


@pytest.mark.parametrize("shape", ["messages", "one text", "JSON text"])
def test_the_file_grows_with_a_conversation_and_not_its_square(tmp_path, shape):
    def size(turns):
        calls, said = [], []
        for n in range(turns):
            said.append(f"Turn {n} " + "and so on " * 20)
            parts = [f"It is 10:{n % 60:02}:00.\n" + "A rule.\n" * 50, *said, "Answer now."]
            joined = {"one text": "\n".join(parts), "JSON text": json.dumps(parts)}
            calls.append((asking(*([joined[shape]] if shape in joined else parts)), n))
        cassette = record(path := tmp_path / f"{turns}.yaml", *calls)
        assert cassette.find(Place("c1"), calls[-1][0]) == (200, turns - 1)
        return path.stat().st_size

    assert size(60) < 11 * size(6)


TEXTS = st.text("ab\n. $", max_size=6).map(lambda text: text * 60) | st.just("$same")
VALUES = st.recursive(
    TEXTS | st.integers(0, 2) | st.booleans() | st.none(),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["a", "b", "$same", "$text"]), inner, max_size=3)
    ),
    max_leaves=10,
)


@given(VALUES, VALUES, VALUES)
def test_a_delta_gives_its_value_back(shared, old, new):
    for before, after in ((old, new), ([shared, old], [shared, new, shared])):
        assert apply(before, delta(before, after)) == after


@given(st.text(), st.sampled_from(["no", "0042", "1e3", "~", "2026-01-02", " a \n b ", "\r\n"]))
def test_any_text_survives_the_file(tmp_path_factory, text, odd):
    path = tmp_path_factory.mktemp("texts") / "calls.yaml"
    reply = {"text": text, "odd": odd, "vector": [1e-7, -0.5, 1e20]}
    assert record(path, (asking(text, odd), reply)).find(Place("c1"), asking(text, odd))[1] == reply


def test_a_damaged_file_is_an_error_and_is_not_written_over(path):
    record(path, (asking("long " * 50), "a\nb\nc"), (asking("long " * 50, "more"), "d"))
    whole = path.read_text()
    cuts = [whole[:end] for end in range(30, len(whole) - 2, 37)]
    edits = [whole.replace("0-1", "0-9"), whole.replace("reply", "x"), f"<<<<<<< HEAD\n{whole}"]
    for damaged in (*cuts, *edits, "[" * 100_000, "a: &a [1]\nb: [*a, *a]"):
        path.write_text(damaged)
        with pytest.raises(UserError, match="is damaged"):
            Cassette(path, path.parent, recording=True)
    path.write_bytes(b"\xef\xbb\xbf" + whole.replace("\n", "\r\n").encode())
    found = Cassette(path, path.parent, recording=False).find(Place("c1"), asking("long " * 50))
    assert found == (200, "a\nb\nc")
