"""Duplex inside a FastAPI app, whose own route decides who may talk: uvicorn examples.fastapi_app:app"""

import contextlib
import secrets
from collections.abc import AsyncIterator

from fastapi import FastAPI
from fastapi.responses import RedirectResponse

from duplex import Models
from duplex.server import create_app

voice = create_app(Models(), api_keys=[secrets.token_urlsafe()])  # several replicas would share one key


@contextlib.asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with voice:
        yield


app = FastAPI(lifespan=lifespan)
app.mount("/voice", voice)


@app.get("/talk")
async def talk() -> RedirectResponse:
    """Put your login on this route."""
    secret = voice.create_secret(seconds=60, session={"instructions": "Answer in one short sentence."})
    return RedirectResponse(f"/voice/#secret={secret}")
