"""Writes one call's folder. It blocks, and holds no file open between writes."""

import datetime
import json
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from duplex import events
from duplex.conversation import UserSpeech
from duplex.media import Audio, Frame
from duplex.recording import format as stored
from duplex.recording import wav
from duplex.recording.encoder import Encoder, encode_settings
from duplex.recording.mixer import LOOKAHEAD_S, Arrival, Mixer
from duplex.session.config import SessionConfig

_ONSET_S = 0.05  # the detector's times are off by up to a window, which may be across a gap in the sound

Input = events.SessionEvent | Audio | SessionConfig
Entry = tuple[float, Input]  # with its seconds since the call began


class Writer:
    def __init__(self, parent: Path, session_id: str, config: SessionConfig) -> None:
        began = datetime.datetime.now(datetime.UTC)
        self.folder = parent / f"{began:%Y%m%dT%H%M%SZ}-{session_id}"
        self._header: stored.Header | None = stored.Header(
            format=stored.NAME,
            version=stored.VERSION,
            session_id=session_id,
            started_at=began.isoformat(timespec="milliseconds"),
        )
        self._usual = self._config = config
        self._settings: stored.Settings | None = None
        self._mixer, self._encoder = Mixer(), Encoder(self._write_image)
        self._held: list[Entry] = []
        self._detected: str | None = None  # the last turn that the detector told of

    def write(self, entries: list[Entry], time: float, is_last: bool) -> None:
        """The newest entries wait for the next write, since their place depends on what follows."""
        if self._header:
            self._create(self._header)
        entries, until = self._held + entries, math.inf if is_last else time - LOOKAHEAD_S
        due = sum(at <= until for at, _ in entries)
        self._held, mixer, records = entries[due:], self._mixer, []
        for index, (at, what) in enumerate(entries[:due]):
            mixer.advance(at)
            if isinstance(what, Audio):
                mixer.hear(what, _arrivals(entries, index + 1))
            elif record := self._take(what):
                records.append(record)
        mixer.advance(max(0.0, min(time, until)))
        if is_last:
            mixer.caller.finish()
            mixer.agent.cut(mixer.now)
            records.append(stored.Ended(t=self._now))
        self._write_sound()
        self._write_lines(records)

    @property
    def _now(self) -> float:
        return round(self._mixer.now, 3)

    def _take(self, what: events.SessionEvent | SessionConfig) -> stored.Record | None:
        mixer = self._mixer
        match what:
            case SessionConfig():
                self._config, before = what, self._settings
                self._settings = encode_settings(what, self._usual, t=0)
                return (
                    None if self._settings == before else self._settings.model_copy(update={"t": self._now})
                )
            case events.SpeechStarted(item_id, at):
                self._detected, rules = item_id, self._config.turn_detection
                onset = mixer.time_of(at + (rules.pre_roll if rules and at else 0.0) + _ONSET_S) - _ONSET_S
                return stored.SpeechStarted(t=self._now, item_id=item_id, at=round(max(0.0, onset), 3))
            case events.SpeechStopped(item_id, at):
                end = min(mixer.time_of(at - _ONSET_S) + _ONSET_S, mixer.now)
                return stored.SpeechStopped(t=self._now, item_id=item_id, at=round(end, 3))
            case events.ReplyAudio(_, audio):
                mixer.play(audio)
            case events.ReplyEnded(status="interrupted" | "cancelled"):
                mixer.agent.cut(mixer.now)  # a client drops the sound that it was sent ahead
        sound = self._place_speech(what) if isinstance(what, events.ItemAdded) else None
        record = self._encoder.encode(what, self._now)
        if isinstance(record, stored.ItemAdded):
            record.sound = sound
        if isinstance(record, stored.ReplyEnded) or (
            isinstance(record, stored.ItemAdded) and record.source != "microphone"
        ):
            mixer.note_exchange()
        return record

    def _place_speech(self, added: events.ItemAdded) -> tuple[float, float] | None:
        mixer = self._mixer
        clips = [part.audio for part in added.item.content if isinstance(part, UserSpeech) and part.audio]
        if not clips or added.item.id == self._detected:
            return None
        if added.from_microphone:
            start = mixer.time_of(mixer.heard - clips[0].seconds + _ONSET_S) - _ONSET_S
        else:
            start = mixer.now
            for clip in clips:
                mixer.hear_clip(clip)
        return round(max(0.0, start), 3), round(mixer.caller.end, 3)

    def _create(self, header: stored.Header) -> None:
        self.folder.mkdir(0o700)
        (self.folder / stored.SOUND_FILE).touch(0o600)
        self._write_sound()
        self._write_lines([header])
        self._header = None

    def _write_sound(self) -> None:
        mixer = self._mixer
        with (self.folder / stored.SOUND_FILE).open("r+b") as file:
            for channel, track in ((wav.CALLER, mixer.caller), (wav.AGENT, mixer.agent)):
                for position, samples in track.take():
                    wav.write(file, channel, position, samples)
            wav.resize(file, round(max(mixer.now, mixer.agent.end) * wav.RATE))

    def _write_lines(self, records: Iterable[BaseModel]) -> None:
        if lines := "".join(json.dumps(each.model_dump(), ensure_ascii=False) + "\n" for each in records):
            self._append(stored.EVENTS_FILE, lines.encode(errors="replace"))  # JSON can carry half an emoji

    def _write_image(self, name: str, frame: Frame) -> None:
        self._append(name, frame.jpeg)

    def _append(self, name: str, data: bytes) -> None:
        with open(self.folder / name, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(data)


def _arrivals(entries: list[Entry], first: int) -> Iterator[Arrival]:
    for index in range(first, len(entries)):
        time, what = entries[index]
        if isinstance(what, Audio):
            yield time, what.seconds
