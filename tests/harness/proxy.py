"""A TCP proxy on loopback, to cut the network between a client and a server."""

import asyncio
import threading
from contextlib import suppress

from tests.harness.process import free_address


class Proxy:
    """Passes everything on to `target`, until it is told otherwise."""

    def __init__(self, target, address=None):
        self.target, self.address = target, address or free_address()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._flowing, self._writers, self._server = asyncio.Event(), set(), None

    def __enter__(self):
        self._thread.start()
        self.mend()
        return self

    def __exit__(self, *_):
        self.drop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def drop(self):
        """Reset every connection, and refuse new ones."""
        self._run(self._drop())

    def black_hole(self):
        """Keep connections open and accept new ones, but pass nothing on."""
        self._run(self._listen(is_flowing=False))

    def mend(self):
        self._run(self._listen(is_flowing=True))

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _listen(self, is_flowing):
        self._server = self._server or await asyncio.start_server(self._connect, *self.address.split(":"))
        (self._flowing.set if is_flowing else self._flowing.clear)()

    async def _drop(self):
        if self._server:
            self._server.close()
            self._server = None
        self._flowing.set()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for writer in self._writers:
                writer.transport.abort()
            await asyncio.wait(others, timeout=0.05)

    async def _connect(self, from_client, to_client):
        writers = {to_client}
        with suppress(OSError):
            from_server, to_server = await asyncio.open_connection(*self.target.split(":"))
            writers.add(to_server)
            self._writers |= writers
            await asyncio.gather(self._pump(from_client, to_server), self._pump(from_server, to_client))
        to_client.close()
        self._writers -= writers

    async def _pump(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                await self._flowing.wait()
                writer.write(data)
                await writer.drain()
        await self._flowing.wait()
        writer.close()
