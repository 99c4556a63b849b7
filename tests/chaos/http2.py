"""HTTP/2 framing for both ends."""

from hyperframe import frame as frames

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
LARGEST_FRAME = 16384
LARGEST_WINDOW = 2**31 - 1


def serialize(*sent):
    return b"".join([frame.serialize() for frame in sent])


def data_frames(stream, body):
    return [frames.DataFrame(stream, body[start:start + LARGEST_FRAME])
            for start in range(0, len(body), LARGEST_FRAME)]


async def read_frame(reader):
    frame, length = frames.Frame.parse_frame_header(memoryview(await reader.readexactly(9)))
    frame.parse_body(memoryview(await reader.readexactly(length)))
    return frame


SETTINGS_ACK = serialize(frames.SettingsFrame(flags=["ACK"]))
WIDE_WINDOWS = serialize(
    frames.SettingsFrame(settings={frames.SettingsFrame.INITIAL_WINDOW_SIZE: LARGEST_WINDOW}),
    frames.WindowUpdateFrame(0, LARGEST_WINDOW - 65535))
