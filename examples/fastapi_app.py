"""Duplex inside a FastAPI app, whose own route decides who may talk: uvicorn examples.fastapi_app:app"""

import asyncio
import contextlib
import secrets
import signal
from collections.abc import AsyncIterator

from fastapi import FastAPI
from fastapi.responses import RedirectResponse

from duplex import Models
from duplex.server import create_app

voice = create_app(Models(), api_keys=[secrets.token_urlsafe()])  # several replicas would share one key


@contextlib.asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with voice:
        terminated = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminated.set)
        draining = asyncio.create_task(drain_and_stop(terminated))
        yield
        draining.cancel()


async def drain_and_stop(terminated: asyncio.Event) -> None:
    """On SIGTERM uvicorn would cut every call. This lets them finish, and then stops it as Ctrl-C does."""
    await terminated.wait()
    await voice.drain()
    signal.raise_signal(signal.SIGINT)


app = FastAPI(lifespan=lifespan)
app.mount("/voice", voice)


@app.get("/talk")
async def talk() -> RedirectResponse:
    """Put your login on this route."""
    secret = voice.create_secret(session={"instructions": "Answer in one short sentence."})
    return RedirectResponse(f"/voice/#secret={secret}")
