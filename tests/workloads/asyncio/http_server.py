"""Prints its port, then answers each request after a delay."""

import socket

from aiohttp import web
from scenes import query_database


async def price(request):
    await query_database(100)
    return web.Response(text="priced")


application = web.Application()
application.router.add_get("/", price)
listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
web.run_app(application, sock=listener, print=lambda _: print(port, flush=True))
