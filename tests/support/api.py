"""Asks a scripted server through the real `api` backend."""

from console.backends.retry import with_retries
from console.config.api import ApiSettings
from tests.support.models import started, user


async def ask(server, prompt="Hi", waits=None, **fields):
    settings = ApiSettings(**server.side(concurrency=1, **fields))
    waits = [] if waits is None else waits
    async with started(settings) as api:
        return await with_retries(
            lambda: api.ask(user(prompt)), settings.max_retries, lambda s, _: waits.append(s)
        )


def in_turn(*responses):
    remaining = list(responses)
    return lambda body: remaining.pop(0)
