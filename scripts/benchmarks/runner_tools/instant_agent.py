"""An ACP agent that answers at once, and tells the benchmark when each prompt reached it.

Its argument is a UDP port. A request `bounce N to NAME` is passed on until N is 0.
"""

import re
import socket
import sys
import time

from buzznode.harness.agent_side.client import Turn
from buzznode.harness.agent_side.server import Agent, serve

REQUEST = re.compile(r'Request: "@(\w+) bounce (\d+) to (\w+)"')
observer = socket.socket(type=socket.SOCK_DGRAM)


class InstantAgent(Agent):
    def run(self, turn: Turn, text: str) -> str:
        texts = [text]
        while texts:
            for each in texts:
                self._answer(each)
            texts = turn.take_steered(or_finish=True)
        return "end_turn"

    def _answer(self, text: str) -> None:
        received = time.perf_counter()
        if self.buzz and (request := REQUEST.search(text)):
            me, left, other = request[1], int(request[2]), request[3]
            reply = f"@{other} bounce {left - 1} to {me}" if left else "done"
            succeeded, result = self.buzz.call("send", {"text": reply, "final": True})
            assert succeeded, result
            observer.sendto(repr(received).encode(), ("127.0.0.1", int(sys.argv[1])))


serve(InstantAgent)
