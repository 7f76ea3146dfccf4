from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from spanjury._replay.wire import Channel, Frame

FRAMES = st.lists(st.tuples(st.sampled_from(Frame), st.binary(max_size=40)), min_size=1)


@given(FRAMES, st.integers(1, 50), st.integers(0, 5))
def test_frames_arrive_whole_or_not_at_all(frames, piece, lost):
    stream = bytearray()

    def receive(_):
        chunk, stream[:piece] = bytes(stream[:piece]), b""
        return chunk

    channel = Channel(SimpleNamespace(settimeout=id, sendall=stream.extend, recv=receive))
    for frame in frames:
        channel.send(*frame)
    del stream[len(stream) - lost :]  # the sender died within its last frame
    assert list(channel.frames()) == (frames[:-1] if lost else frames)
