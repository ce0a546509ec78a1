"""Well and badly behaved clients together, against limits small enough that all are reached."""

import contextlib
import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

from support.raw_http import RawClient, chunks, head, prompt_client
from support.server import serving

LIMITS = ("--max-connections", 5, "--max-total-body-mb", 1)


def random_request(draw):
    """A request's bytes, and the reply that it must get."""
    number = draw.randrange(1000)
    body = (b'{"trips": 1, "x": [%d]}' % number).ljust(draw.choice([0, 40_000, 900_000]))
    token = draw.choice(["secret", "secret", "secret", "wrong"])
    is_chunked = draw.random() < 0.3
    data = head("/predict", None if is_chunked else len(body), f"Authorization: Bearer {token}")
    data += chunks(body[:7], body[7:]) if is_chunked else body
    if token == "wrong":
        return data, (401, {"error": "the bearer token is missing or wrong"})
    return data, (200, {"y": [-number]})


def test_good_clients_are_answered_and_nothing_is_left_held(models):
    def client(seed):
        draw = random.Random(seed)
        data, reply = random_request(draw)
        if seed % 3 == 0:
            with prompt_client(server, data) as connection:
                status, answer = connection.receive()
            assert (status, answer) == reply or (status, "error" in answer) == (503, True)
            return status
        with RawClient(server) as connection:
            # This one leaves early, by closing or by resetting the connection.
            reset = struct.pack("ii", draw.randrange(2), 0)
            connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, reset)
            with contextlib.suppress(ConnectionError):
                connection.send((data * 2)[: draw.randrange(2 * len(data))])
            return None

    with serving(models["slow"], *LIMITS, env={"SARD_TOKEN": "secret"}) as server:
        with ThreadPoolExecutor(12) as pool:
            statuses = list(pool.map(client, range(300)))
        assert statuses.count(200) > 50
        # This body fits only if every byte of the total has been given back.
        whole = b'{"trips": 1, "x": [1]}'.ljust(2**20)
        assert server.call("/predict", whole, {"Authorization": "Bearer secret"})[0] == 200
