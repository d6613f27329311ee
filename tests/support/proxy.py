"""A TCP proxy on loopback that misbehaves on request."""

import socket
import threading
import time
from contextlib import suppress


class Proxy:
    """Stands in front of a Redis on `target_port`. Give `url` to whatever is to suffer."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.delay = 0.0
        """Seconds for which each reply is held back."""
        self.dropped = 0
        """Replies dropped so far."""
        self.accepted = 0
        self._to_drop = []
        self._pairs = set()
        self._lock = threading.Lock()
        self._partitioned = False
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        threading.Thread(target=self._accept, daemon=True).start()

    def drop_reply(self, matching=b"", *, times=1, silently=False):
        """Let Redis run the next request that contains `matching`, and lose its reply.

        The connection is then closed, or with `silently` left open and dead. A NOSCRIPT reply doesn't count.
        """
        with self._lock:
            self._to_drop += [(matching, silently)] * times

    def silence(self):
        """The connections that are open stay open and never carry anything again. New ones work."""
        for pair in list(self._pairs):
            pair.silent = True

    def partition(self):
        """Like `silence`, and new connections are silent too, until `heal`."""
        with self._lock:
            self._partitioned = True
            self.silence()

    def heal(self):
        """New connections work again. The silent ones stay silent, as behind a firewall that forgot them."""
        self._partitioned = False

    def cut(self):
        """Close the connections that are open."""
        for pair in list(self._pairs):
            pair.close()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.accepted += 1
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self.target_port)) as server:
            pair = _Pair(client, server)
            with self._lock:
                pair.silent = self._partitioned
                self._pairs.add(pair)
            replies = threading.Thread(target=self._carry_replies, args=(pair,), daemon=True)
            replies.start()
            self._carry_requests(pair)
            pair.close()
            replies.join()
            self._pairs.discard(pair)

    def _carry_requests(self, pair):
        with suppress(OSError):
            while data := pair.client.recv(1 << 16):
                if not pair.silent:
                    if self._to_drop:
                        pair.request += data
                    pair.server.sendall(data)

    def _carry_replies(self, pair):
        with suppress(OSError):
            while data := pair.server.recv(1 << 16):
                request, pair.request = pair.request, b""
                if pair.silent or (not data.startswith(b"-NOSCRIPT") and self._drops(pair, request)):
                    continue
                if self.delay:
                    time.sleep(self.delay)
                pair.client.sendall(data)
        if not pair.silent:
            pair.close()

    def _drops(self, pair, request):
        with self._lock:
            rule = next((rule for rule in self._to_drop if request and rule[0] in request), None)
            if rule is None:
                return False
            self._to_drop.remove(rule)
            self.dropped += 1
        pair.silent = True
        if not rule[1]:
            pair.close()
        return True


class _Pair:
    def __init__(self, client, server):
        self.client, self.server = client, server
        self.silent = False
        self.request = b""
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self):
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
