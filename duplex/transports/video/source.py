"""Opens a source, and decodes its pictures. Everything here blocks."""

import contextlib
import logging
import math
import os
import re
import sys
import time as clock
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition

from duplex.errors import InputError
from duplex.media import Frame
from duplex.media.display import as_displayed
from duplex.runtime.endpoint import is_url, origin_of
from duplex.runtime.failures import reason_of

logger = logging.getLogger(__name__)

_OPEN_TIMEOUT_S = 10.0
_STALL_S = 5.0
_LONGEST_STEP_S = 10.0  # in a format whose timestamps may jump
_MISSING_END_S = 1.5
_SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps")


class VideoSource:
    """`source` is a path, a URL, a camera's number, or a V4L2 device. `name` holds no password."""

    _container: InputContainer  # these two, while it is open
    _stream: av.VideoStream

    def __init__(self, source: str) -> None:
        if source.startswith("file://"):
            source = unquote(source.removeprefix("file://"))
        self._source = source
        self._is_stream = is_url(source) or source.lower().startswith(tuple(f"{s}:/" for s in _SCHEMES))
        self._is_camera = source.startswith(("/dev/video", "/dev/v4l/")) or (
            source.isdecimal() and not Path(source).exists()
        )
        lacks_scheme = not self._is_stream and re.match(r"[^/]*:[^/]*@|.*\?.*=", source)
        self.name = origin_of(source) if self._is_stream or lacks_scheme else f"'{source}'"
        self.is_file, self.is_live = not (self._is_stream or self._is_camera or lacks_scheme), False
        self.seconds: float | None = None
        self._opened = contextlib.ExitStack()

    def open(self) -> None:
        """Raises InputError, whose message never repeats FFmpeg's, as that has the whole URL."""
        try:
            self._container = container = self._opened.enter_context(self._connect())
        except (av.ExitError, TimeoutError):
            raise InputError(f"cannot open {self.name}: no answer in {_OPEN_TIMEOUT_S:g} s") from None
        except av.InvalidDataError:
            raise InputError(f"cannot open {self.name}: it is not a video, or is damaged") from None
        except (av.FFmpegError, OSError, ValueError) as error:
            raise InputError(f"cannot open {self.name}: {reason_of(error)}") from None
        moving = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
        if not moving or container.format.name == "tty":  # FFmpeg would draw a text file
            self.close()
            raise InputError(f"{self.name} has no video")
        self._stream = moving[0]
        self.seconds = max(container.duration or 0, 0) / av.time_base or None
        self.is_live = self._is_camera or (
            self._is_stream and self.seconds is None and (container.size or 0) <= 0
        )

    def close(self) -> None:
        self._opened.close()

    def pictures(self) -> Iterator[av.VideoFrame]:
        """Damaged packets are skipped. Raises InputError if reading fails, or nothing can be decoded."""
        stream, decoded = self._stream, False
        stream.thread_type = "SLICE" if self.is_live else "AUTO"  # frame threads hold frames back
        try:
            asked = clock.monotonic()
            for packet in self._container.demux(stream):
                if self.is_live and clock.monotonic() - asked >= _STALL_S:
                    raise TimeoutError  # FFmpeg hides the first time-out, behind the packet that it held
                try:
                    pictures = stream.decode(packet)
                except av.InvalidDataError:
                    continue
                decoded |= bool(pictures)
                yield from pictures
                asked = clock.monotonic()
        except (av.ExitError, TimeoutError):
            raise InputError(f"{self.name} sent nothing for {_STALL_S:g} s") from None
        except (av.FFmpegError, OSError) as error:
            raise InputError(f"cannot read {self.name}: {reason_of(error)}") from None
        if not decoded:
            raise InputError(f"{self.name} holds no picture that can be decoded")

    def sampled(self, period: float) -> Iterator[Frame]:
        """The picture that is showing at each multiple of `period`, however the frame rate varies."""
        count, showing, ends = 0, None, 0.0
        for time, picture in self._timed():
            if showing is None:
                count = first = round(time / period)
            while showing is not None and count * period < time - 1e-4:
                yield self.frame(showing, round(count * period, 6))
                count += 1
            showing, ends = picture, time + float((picture.duration or 0) * (picture.time_base or 0))
        while showing is not None and (count * period < ends - 1e-4 or count == first):
            yield self.frame(showing, round(count * period, 6))
            count += 1
        if self.seconds and ends < self.seconds - _MISSING_END_S and not self._may_jump:
            logger.warning("The video in %s ends at %.0f s of %.0f", self.name, ends, self.seconds)

    def frame(self, picture: av.VideoFrame, time: float) -> Frame:
        """With square pixels it is converted only if it is used."""
        aspect = float(self._stream.sample_aspect_ratio or 1)
        return Frame(picture if abs(aspect - 1) < 0.02 else as_displayed(picture, aspect), time)

    def _timed(self) -> Iterator[tuple[float, av.VideoFrame]]:
        """Seconds from the start. Where timestamps are missing or jump, the frame rate stands in."""
        usual = 1 / float(self._stream.guessed_rate or 25)
        longest = _LONGEST_STEP_S if self._may_jump else math.inf
        time, before = None, (self._container.start_time or 0) / av.time_base
        for picture in self.pictures():
            stamp = picture.time if picture.pts is not None else before
            step = stamp - before if 0 < stamp - before < longest else 0.0 if time is None else usual
            time, before = (time or 0.0) + step, stamp
            yield time, picture

    @property
    def _may_jump(self) -> bool:
        return bool(Flags(self._container.format.flags) & Flags.ts_discont)

    def _connect(self) -> InputContainer:
        source, timeout = self._source, (_OPEN_TIMEOUT_S, _STALL_S)
        if self._is_camera and sys.platform == "darwin":
            return av.open(f"{source}:none", format="avfoundation", options={"framerate": "30"})
        if self._is_camera:
            return av.open(
                f"/dev/video{source}" if source.isdecimal() else source, format="v4l2", timeout=timeout
            )
        if not self._is_stream:
            return av.open(f"file:{os.path.expanduser(source)}", metadata_errors="replace")  # noqa: PTH111
        scheme, _, rest = source.partition("://")
        if scheme.lower() not in _SCHEMES:
            raise ValueError(f"a URL must begin with one of {', '.join(s + '://' for s in _SCHEMES)}")
        options = {"rtsp_flags": "prefer_tcp", "analyzeduration": "1000000"}
        return av.open(
            f"{scheme.lower()}://{rest}", options=options, timeout=timeout, metadata_errors="replace"
        )
