"""Remembers the Responses replies that were cut, for a client that goes on from one with `previous_response_id`.

The first request of such a chain looks like that of a client which replays its whole history, so its reply may be cut
and continued. The server then has something else under the reply's id. When a request names that id, the conversation
that the client really saw is sent in its place, and the server stores the chain from there on.

This is the only state that outlives a request. It stays in this process, and only the sender of the first request, with
the same credentials and upstream, gets it back.
"""

import threading

MAX_BYTES = 32 << 20
"""Most clients never ask, so the oldest replies are forgotten beyond this."""


class Memory:
    def __init__(self) -> None:
        self._conversations: dict[tuple[bytes, str], bytes] = {}
        self._bytes = 0
        self._lock = threading.Lock()

    def remember(self, sender: bytes, response_id: str, conversation: bytes) -> None:
        with self._lock:
            self._bytes += len(conversation) - len(self._conversations.pop((sender, response_id), b""))
            self._conversations[sender, response_id] = conversation
            while self._bytes > MAX_BYTES and len(self._conversations) > 1:
                self._bytes -= len(self._conversations.pop(next(iter(self._conversations))))

    def recall(self, sender: bytes, response_id: str) -> bytes | None:
        return self._conversations.get((sender, response_id))


CUT_REPLIES = Memory()
