"""A call with no server: an audio file goes in, and the spoken reply is saved as reply.wav."""

import asyncio
import sys
from pathlib import Path

import numpy as np

from duplex import Audio, InputError, Models, SessionConfig, events


async def answer(question: Audio) -> Audio:
    # A file is one whole turn. For a microphone, keep turn detection, and only push its chunks as they come.
    async with Models(config=SessionConfig(turn_detection=None)) as models, models.session() as session:
        session.push_audio(question.samples, rate=question.rate)
        session.commit_audio()
        session.request_reply()
        sounds = []
        async for event in session:
            match event:
                case events.Transcribed(text=""):
                    raise InputError("no speech was heard")
                case events.Transcribed(text=text):
                    print("You:", text)
                case events.ReplyAudio(audio=audio):
                    sounds.append(audio.samples)  # or write it to a loudspeaker: it is already paced
                case events.ReplyEnded(item=item):
                    print("Agent:", item.text if item else "")
                    break
                case events.Failure(error=error):
                    raise error
    return Audio(np.concatenate([np.zeros(0), *sounds]), session.config.output_rate)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: embed.py AUDIO_FILE")
    Path("reply.wav").write_bytes(asyncio.run(answer(Audio.read(sys.argv[1]))).wav())
