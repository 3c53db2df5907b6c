"""A call with no server: an audio file goes in, and the spoken reply is saved as reply.wav."""

import asyncio
import sys
from pathlib import Path

import numpy as np

from duplex import Audio, Models, events


async def answer(question: Audio) -> Audio:
    async with Models() as models, models.session() as session:
        session.push_audio(question.samples, rate=question.rate)  # or a microphone's chunks, as they come
        sounds = []
        async for event in session:
            match event:
                case events.Transcribed(text=text):
                    print("You:", text)
                case events.ReplyAudio(audio=audio):
                    sounds.append(audio.samples)  # or write it to a loudspeaker: it is already paced
                case events.ReplyEnded(status="completed", item=item) if item:
                    print("Agent:", item.text)
                    break
                case events.Failure(error=error):
                    raise error
    return Audio(np.concatenate(sounds), session.config.output_rate)


if __name__ == "__main__":
    Path("reply.wav").write_bytes(asyncio.run(answer(Audio.read(sys.argv[1]))).wav())
