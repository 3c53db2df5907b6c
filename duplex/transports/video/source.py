"""Opens a source, and decodes its pictures. Everything here blocks."""

import logging
import sys
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from duplex.errors import InputError
from duplex.media import Frame
from duplex.runtime.endpoint import is_url, origin_of

logger = logging.getLogger(__name__)

_OPEN_TIMEOUT_S = 10.0
_STALL_S = 5.0
_SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps")


class VideoSource:
    """`source` is a path, a URL, a camera's number, or a V4L2 device. `name` holds no password."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._is_stream = is_url(source) or source.lower().startswith(tuple(f"{s}:/" for s in _SCHEMES))
        self._is_camera = source.startswith(("/dev/video", "/dev/v4l/")) or (
            source.isdecimal() and not Path(source).exists()
        )
        self.name = origin_of(source) if self._is_stream else f"'{source}'"
        self.is_live = False
        self.seconds: float | None = None
        self._container: InputContainer | None = None

    def open(self) -> None:
        """Raises InputError, whose message never repeats FFmpeg's, as that has the whole URL."""
        try:
            self._container = container = self._connect()
        except (av.ExitError, TimeoutError):
            raise InputError(f"cannot open {self.name}: no answer in {_OPEN_TIMEOUT_S:g} s") from None
        except av.InvalidDataError:
            raise InputError(f"cannot open {self.name}: it is not a video, or is damaged") from None
        except (av.FFmpegError, OSError, ValueError) as error:
            raise InputError(f"cannot open {self.name}: {_reason(error)}") from None
        if self._stream() is None:
            self.close()
            raise InputError(f"{self.name} has no video")
        self.seconds = max(container.duration or 0, 0) / av.time_base or None
        self.is_live = self._is_camera or (self._is_stream and self.seconds is None)

    def close(self) -> None:
        if self._container:
            self._container.close()
            self._container = None

    def pictures(self) -> Iterator[av.VideoFrame]:
        """Damaged packets are skipped. Raises InputError if reading fails, or nothing can be decoded."""
        stream, decoded = self._stream(), False
        assert self._container and stream
        stream.thread_type = "SLICE" if self.is_live else "AUTO"  # frame threads hold frames back
        try:
            for packet in self._container.demux(stream):
                try:
                    pictures = stream.decode(packet)
                except av.InvalidDataError:
                    continue
                decoded |= bool(pictures)
                yield from pictures
        except (av.ExitError, TimeoutError):
            raise InputError(f"{self.name} sent nothing for {_STALL_S:g} s") from None
        except (av.FFmpegError, OSError) as error:
            raise InputError(f"cannot read {self.name}: {_reason(error)}") from None
        if not decoded:
            raise InputError(f"{self.name} holds no picture that can be decoded")

    def sampled(self, period: float) -> Iterator[Frame]:
        """The picture that is showing at each multiple of `period`, however the frame rate varies."""
        count, showing, ends = 0, None, 0.0
        for time, picture in self._timed():
            while showing is not None and count * period < time - 1e-4:
                yield Frame(showing, round(count * period, 6))
                count += 1
            showing, ends = picture, time + float((picture.duration or 0) * (picture.time_base or 0))
        while showing is not None and (count * period < ends - 1e-4 or not count):
            yield Frame(showing, round(count * period, 6))
            count += 1
        if self.seconds and ends < 0.9 * self.seconds - 1:
            logger.warning("The video in %s ends at %.0f s of %.0f", self.name, ends, self.seconds)

    def _timed(self) -> Iterator[tuple[float, av.VideoFrame]]:
        """Seconds from the start. Where timestamps are missing or go back, the frame rate stands in."""
        stream = self._stream()
        assert stream
        step, time, before = 1 / float(stream.guessed_rate or 25), None, None
        for picture in self.pictures():
            stamp = picture.time if picture.pts is not None else None
            forward = stamp - before if stamp is not None and before is not None and stamp > before else step
            time, before = 0.0 if time is None else time + forward, stamp
            yield time, picture

    def _stream(self) -> av.VideoStream | None:
        assert self._container
        moving = (s for s in self._container.streams.video if not s.disposition & Disposition.attached_pic)
        return next(moving, None)

    def _connect(self) -> InputContainer:
        source, timeout = self._source, (_OPEN_TIMEOUT_S, _STALL_S)
        if self._is_camera and sys.platform == "darwin":
            return av.open(f"{source}:none", format="avfoundation", options={"framerate": "30"})
        if self._is_camera:
            return av.open(
                f"/dev/video{source}" if source.isdecimal() else source, format="v4l2", timeout=timeout
            )
        if not self._is_stream:
            return av.open(f"file:{Path(source).expanduser()}", metadata_errors="replace")
        if source.partition("://")[0].lower() not in _SCHEMES:
            raise ValueError(f"a URL must begin with one of {', '.join(s + '://' for s in _SCHEMES)}")
        options = {"rtsp_flags": "prefer_tcp", "analyzeduration": "1000000"}
        return av.open(source, options=options, timeout=timeout, metadata_errors="replace")


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
