"""The socket that the proxy and the MCP server listen on."""

import asyncio
import socket

from reread.server import listener


async def test_a_reply_does_not_wait_for_the_clients_acknowledgement():
    no_delay = asyncio.get_running_loop().create_future()

    def accepted(reader, writer):
        connection = writer.get_extra_info("socket")
        no_delay.set_result(connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))
        writer.close()

    bound = listener._bound("127.0.0.1", 0)
    async with await asyncio.start_server(accepted, sock=bound):
        with socket.create_connection(bound.getsockname()):
            assert await no_delay
