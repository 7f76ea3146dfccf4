import base64
import json
import random

from hypothesis import given
from hypothesis import strategies as st

import spanjury
from spanjury._export.media import LEFT_OUT, MAX_FILE_BYTES
from spanjury._export.scrub import Scrubber
from spanjury.testing import capture

KEY = "sk-" + "a1B2c3D4" * 5


def png(size, seed=0):
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(seed).randbytes(size - 8)).decode()


@given(st.integers(800, 5000), st.integers(0, 99), st.integers(1, 3))
def test_masking_changes_no_file_and_misses_nothing_beside_it(size, seed, copies):
    files = [png(size, seed + number) for number in range(copies)]
    text = json.dumps({"files": [f"data:image/png;base64,{each}" for each in files], "said": KEY})
    masked = json.loads(Scrubber.configured(patterns=[r"\d\d"]).value(text))
    assert [url.rpartition(",")[2] for url in masked["files"]] == files
    assert KEY not in masked["said"]


def test_a_turn_keeps_an_image_up_to_the_limit():
    def message(data):
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
        return [{"role": "user", "content": [{"type": "text", "text": "这是什么"}, image]}]

    reply, largest = spanjury.turn(lambda messages: "猫"), png(MAX_FILE_BYTES)
    with capture() as traced:
        reply(message(largest))
        reply(message(png(MAX_FILE_BYTES + 3)))
        kept = [json.loads(span.attributes["gen_ai.input.messages"]) for span in traced.spans]
    assert kept == [message(largest), message(LEFT_OUT)]
