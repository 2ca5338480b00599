"""relay.py FROM TO DELAY_MS: forwards TCP and UDP between loopback ports, with a delay each way.

The kernel's netem would do, but not every kernel has it.
"""

import asyncio
import socket
import sys
from typing import Any, Callable

HOST = "127.0.0.1"
NEAR_PORT, FAR_PORT, DELAY_S = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]) / 1000


def later(action: Callable[..., object], *arguments: object) -> None:
    asyncio.get_running_loop().call_later(DELAY_S, action, *arguments)


async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(1 << 16):
        later(writer.write, data)
    later(writer.close)


async def relay_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    far_reader, far_writer = await asyncio.open_connection(HOST, FAR_PORT)
    await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer), return_exceptions=True)


def udp_socket(port: int, on_datagram: Callable[[bytes, Any], None]) -> socket.socket:
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.bind((HOST, port))
    asyncio.get_running_loop().add_reader(udp, lambda: on_datagram(*udp.recvfrom(1 << 16)))
    return udp


async def serve() -> None:
    senders: dict[Any, socket.socket] = {}

    def relay_datagram(data: bytes, sender: Any) -> None:
        if sender not in senders:
            senders[sender] = udp_socket(0, lambda reply, _: later(near.sendto, reply, sender))
        later(senders[sender].sendto, data, (HOST, FAR_PORT))

    near = udp_socket(NEAR_PORT, relay_datagram)
    server = await asyncio.start_server(relay_stream, HOST, NEAR_PORT)
    print("ready", flush=True)
    await server.serve_forever()


asyncio.run(serve())
