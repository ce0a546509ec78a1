"""KServe's clients. Their messages have Triton's names, so they need a process of their own."""

import asyncio

import grpc
import kserve
import pytest
from kserve.protocol.grpc import grpc_predict_v2_pb2 as kserve_messages


def kserve_request(feeds, is_binary):
    inputs = []
    for name, x in feeds.items():
        inputs.append(kserve.InferInput(name, list(x.shape), "FP32" if name == "x" else "BYTES"))
        inputs[-1].set_data_from_numpy(x, is_binary)
    parameters = {"binary_data_output": is_binary}
    return kserve.InferRequest("m", inputs, request_id="7", parameters=parameters)


def check_kserve(response, case):
    assert response.id == "7"
    case.check(*(response.get_output_by_name(name).as_numpy() for name in ("y", "words")))


@pytest.mark.parametrize("is_binary", [True, False], ids=["binary", "JSON"])
def test_kserve_over_http(server, case, is_binary):
    async def converse(url):
        client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2", timeout=600))
        assert await client.is_server_live(url)
        assert await client.is_server_ready(url)
        assert await client.is_model_ready(url, "m")
        assert not await client.is_model_ready(url, "absent")
        request = kserve_request(case.feeds, is_binary)
        response = await client.infer(url, request, "m")
        await client.close()
        return response

    check_kserve(asyncio.run(converse(f"http://{server.address}")), case)


@pytest.mark.parametrize("is_raw", [True, False], ids=["raw", "typed"])
def test_kserve_over_grpc(server, case, is_raw):
    async def converse():
        async with kserve.InferenceGRPCClient(server.grpc_address, timeout=600) as client:
            assert await client.is_server_live()
            assert await client.is_server_ready()
            assert await client.is_model_ready("m")
            return await client.infer(kserve_request(case.feeds, is_raw))

    check_kserve(asyncio.run(converse()), case)


def test_kserves_own_messages_for_loading(server):
    request = kserve_messages.RepositoryModelLoadRequest(model_name="m").SerializeToString()
    with grpc.insecure_channel(server.grpc_address) as channel:
        for name, status in (("Unload", 404), ("Load", 200)):
            reply = channel.unary_unary(f"/inference.GRPCInferenceService/RepositoryModel{name}")(
                request
            )
            response = getattr(kserve_messages, f"RepositoryModel{name}Response").FromString(reply)
            assert [value for _, value in response.ListFields()] == ["m", True]
            assert server.call("/v2/models/m/ready")[0] == status
