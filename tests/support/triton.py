"""Talks to the server as Triton's clients do."""

import grpc
import tritonclient.http
from tritonclient.utils import np_to_triton_dtype


def grpc_channel(server):
    """A connection of its own, for messages of any size."""
    options = {"use_local_subchannel_pool": 1, "max_receive_message_length": -1}
    return grpc.insecure_channel(
        server.grpc_address, [(f"grpc.{k}", v) for k, v in options.items()]
    )


def triton_inputs(protocol, feeds, *options):
    """`protocol` is the module of one of Triton's clients."""
    inputs = [
        protocol.InferInput(n, x.shape, np_to_triton_dtype(x.dtype)) for n, x in feeds.items()
    ]
    return [i.set_data_from_numpy(x, *options) for i, x in zip(inputs, feeds.values(), strict=True)]


def connect(server, protocol):
    is_http = protocol is tritonclient.http
    return protocol.InferenceServerClient(server.address if is_http else server.grpc_address)
