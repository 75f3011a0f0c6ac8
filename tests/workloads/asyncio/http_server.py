"""Prints its port, which may also be given. Answers / after a delay, and /ping at once."""

import socket
import sys

from aiohttp import web
from scenes import query_database


async def price(request):
    await query_database(100)
    return web.Response(text="priced")


async def ping(request):
    return web.Response(text="pong")


application = web.Application()
application.router.add_get("/", price)
application.router.add_get("/ping", ping)
listener = socket.create_server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 0))
port = listener.getsockname()[1]
web.run_app(application, sock=listener, print=lambda _: print(port, flush=True))
