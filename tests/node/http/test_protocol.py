import pytest
from websockets.frames import Frame, Opcode

from hub.node.http.protocol import _text_header


@pytest.mark.parametrize("size", [0, 125, 126, 65_535, 65_536, 1_000_000])
def test_a_frames_header_is_the_one_that_the_library_writes(size):
    text = b"x" * size
    assert _text_header(size) + text == Frame(Opcode.TEXT, text).serialize(mask=False)
