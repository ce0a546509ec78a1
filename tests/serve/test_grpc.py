"""gRPC, through Triton's own client and its messages."""

import queue

import grpc
import ml_dtypes
import numpy as np
import pytest
import tritonclient.grpc as triton
from google.protobuf import descriptor_pb2, descriptor_pool
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

from support import assert_same_bits, random_array, run_sard
from support.raw_grpc import REFLECTION
from support.server import PATIENCE, serving
from support.triton import grpc_channel, triton_inputs

FEEDS = {
    "half": np.array([[0.1, -65504 / 2], [6e-8, np.inf]], np.float16),
    "whole": np.array([2**62 + 1, -7]),
    "flag": np.array([True, False]),
    "word": np.array(['é"\n', ""], object),
}
TYPED = {
    "BOOL": ("bool", np.array([True, False])),
    "INT8": ("int", np.int8([-128, 127])),
    "INT32": ("int", np.int32([-(2**31), 5])),
    "INT64": ("int64", np.int64([-(2**63), 2**63 - 1])),
    "UINT16": ("uint", np.uint16([65535, 0])),
    "UINT64": ("uint64", np.uint64([2**64 - 1, 1])),
    "FP32": ("fp32", np.float32([-0.0, 1e-45])),
    "FP64": ("fp64", np.float64([np.inf, 0.1])),
}
ECHOED = [x.dtype for _, x in TYPED.values()] + [np.float16, ml_dtypes.bfloat16, object]
Code = grpc.StatusCode


@pytest.fixture(scope="module")
def server(models, add_echo, tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    for name in ("types", "dense", "lookup", "zipped", "slow"):
        (repository / name / "1").mkdir(parents=True)
        (repository / name / "1/model.onnx").symlink_to(models[name])
    (repository / "broken/1").mkdir(parents=True)
    for dtype in ECHOED:
        add_echo(repository, dtype)
    with serving(repository, "--grpc-port", 0, "--max-body-mb", 4) as running:
        yield running


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.grpc_address) as connected:
        yield connected


def infer(server, request, **options):
    """Sends a ModelInferRequest, or any bytes."""
    data = request if isinstance(request, bytes) else request.SerializeToString()
    with grpc_channel(server) as channel:
        call = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        return service_pb2.ModelInferResponse.FromString(call(data, **options))


def echo(dtype, datatype, contents=None, raw=(), **changes):
    tensor = {"name": "x", "datatype": datatype, "shape": [2], "contents": contents} | changes
    return service_pb2.ModelInferRequest(
        model_name=np.dtype(dtype).name, inputs=[tensor], raw_input_contents=raw
    )


def test_every_kind_of_type(client, models):
    names = ["halves", "wholes", "flags", "words"]
    wanted = [triton.InferRequestedOutput(name) for name in reversed(names)]
    result = client.infer("types", triton_inputs(triton, FEEDS), outputs=wanted, request_id="<é>")
    got = [result.as_numpy(name) for name in names]
    got[3] = np.array([word.decode() for word in got[3]], object)
    assert_same_bits(got, run_sard(models["types"], FEEDS))
    response = result.get_response()
    assert (response.id, response.model_name, response.model_version) == ("<é>", "types", "1")
    assert [output.name for output in response.outputs] == names[::-1]


@pytest.mark.parametrize("rows", [0, 3, 5000])
def test_floats_keep_their_bits_at_sizes_past_the_windows(client, models, rows):
    feeds = {"x": random_array([rows, 5, 24])}
    result = client.infer("dense", triton_inputs(triton, feeds), "1")
    assert_same_bits([result.as_numpy("y").astype(np.float32)], run_sard(models["dense"], feeds))


@pytest.mark.parametrize("datatype", TYPED)
def test_typed_contents(server, datatype):
    field, x = TYPED[datatype]
    response = infer(server, echo(x.dtype, datatype, {f"{field}_contents": x.tolist()}))
    assert response.raw_output_contents == [x.tobytes()]
    assert (response.outputs[0].datatype, response.outputs[0].shape) == (datatype, [2])


def test_bytes_and_bfloat16(server):
    response = infer(server, echo(object, "BYTES", {"bytes_contents": [b"\xff\0", b""]}))
    assert response.raw_output_contents == [b"\2\0\0\0\xff\0\0\0\0\0"]
    response = infer(server, echo(ml_dtypes.bfloat16, "BF16", raw=[b"\1\2\3\4"]))
    assert response.raw_output_contents == [b"\1\2\3\4"]


REFUSALS = [
    (echo(np.int8, "INT8", {"int_contents": [1, 128]}), "element 1 is 128, which does not fit"),
    (echo(np.int8, "INT8", {"int64_contents": [1, 2]}), "int_contents has 0 elements"),
    (echo(np.int8, "FP32", raw=[bytes(8)]), "the model expects INT8"),
    (echo(np.int8, "INT8", raw=[bytes(3)]), "needs 2 bytes"),
    (echo(np.int8, "INT8", raw=[bytes(2)] * 2), "1 inputs, but 2 raw_input_contents"),
    (echo(np.int8, "INT8", {"int_contents": [1, 2]}, [bytes(2)]), "raw_input_contents too"),
    (echo(np.int8, "INT8", shape=[-1]), "the size -1"),
    (echo(np.int8, "INT8", shape=[2**40, 2**40]), "too large"),
    (echo(np.int8, "INT8", shape=[1] * 65), "more than 64 axes"),
    (echo(np.int8, "INT8", name="100% é"), "no input named '100% é'"),
    (echo(np.int8, "INT8", parameters={"shared_memory_region": {}}), "shared memory"),
    (echo(np.float16, "FP16", {"fp32_contents": [1, 2]}), "FP16 has no typed contents"),
    (echo(object, "BYTES", raw=[b"\7\0\0\0abcd"]), "runs past the end"),
    (service_pb2.ModelInferRequest(model_name="int8"), "'x' is missing"),
    (b"\n\4int8*\2\n\7", "not a valid ModelInferRequest"),
    (b"\xff", "not a valid ModelInferRequest"),
]


@pytest.mark.parametrize(("message", "cause"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_bad_request_gets_its_cause(server, message, cause):
    with pytest.raises(grpc.RpcError) as failure:
        infer(server, message)
    assert failure.value.code() == Code.INVALID_ARGUMENT
    assert cause in failure.value.details()


@pytest.mark.parametrize(
    ("message", "options", "code", "cause"),
    [
        (b"\n\6absent", {}, Code.NOT_FOUND, "unknown model 'absent'"),
        (b"\n\4int8\x12\x017", {}, Code.NOT_FOUND, "version 7"),
        (b"\n\6broken", {}, Code.UNAVAILABLE, "is not ready"),
        (bytes(2**22 + 1), {}, Code.RESOURCE_EXHAUSTED, "--max-body-mb"),
        (bytes(999), {"compression": grpc.Compression.Gzip}, Code.UNIMPLEMENTED, "compressed"),
    ],
    ids=range(5),
)
def test_other_failures_have_their_own_codes(server, message, options, code, cause):
    with pytest.raises(grpc.RpcError) as failure:
        infer(server, message, **options)
    assert (failure.value.code(), cause in failure.value.details()) == (code, True)


def test_both_protocols_describe_the_server_alike(server, client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("dense", "1")
    assert not any(client.is_model_ready(*name) for name in [("dense", "2"), ("broken",), ("x",)])
    assert client.get_server_metadata(as_json=True) == server.call("/v2")[1]
    metadata = client.get_model_metadata("dense")
    assert (metadata.versions, metadata.inputs[0].shape) == (["1"], [-1, -1, 24])
    config = client.get_model_config("types", as_json=True)["config"]
    assert config["output"][3] == {"name": "words", "data_type": "TYPE_STRING", "dims": ["-1"]}
    index = client.get_model_repository_index().models
    described = [
        {key: getattr(m, key) for key in ("name", "version", "state", "reason")} for m in index
    ]
    assert described == server.call("/v2/repository/index")[1]
    for refused, cause in [
        (lambda: client.get_model_metadata("absent"), "NOT_FOUND"),
        (lambda: client.load_model("dense"), "PERMISSION_DENIED.*--model-control"),
        (client.get_system_shared_memory_status, "UNIMPLEMENTED"),
    ]:
        with pytest.raises(InferenceServerException, match=cause):
            refused()


def test_statistics_and_metrics_count_both_protocols(server, client):
    client.infer("lookup", triton_inputs(triton, {"index": np.array([1, 2, 3])}))
    request = {"inputs": [{"name": "index", "datatype": "INT64", "shape": [1], "data": [0]}]}
    assert server.call("/v2/models/lookup/infer", request)[0] == 200
    with pytest.raises(InferenceServerException, match="Gather"):
        client.infer("lookup", triton_inputs(triton, {"index": np.array([99])}))
    (ours,) = client.get_inference_statistics("lookup").model_stats
    counts = ours.inference_stats
    assert (ours.inference_count, ours.execution_count) == (4, 2)
    assert (counts.success.count, counts.fail.count, counts.compute_infer.count) == (2, 1, 2)
    assert 0 < counts.compute_infer.ns < counts.success.ns
    assert [(b.batch_size, b.compute_infer.count) for b in ours.batch_stats] == [(3, 1), (1, 1)]
    (theirs,) = server.call("/v2/models/lookup/versions/1/stats")[1]["model_stats"]
    assert theirs["inference_stats"]["success"] == {"count": 2, "ns": counts.success.ns}
    assert theirs["last_inference"] == ours.last_inference > 1.6e12
    everything = server.call("/v2/models/stats")[1]["model_stats"]
    assert len(everything) == len(client.get_inference_statistics().model_stats) == 5 + len(ECHOED)
    assert server.metric("sard_requests_total", model="lookup") == 3


def test_a_stream_answers_in_order_and_outlives_errors(client, models):
    results = queue.Queue()
    client.start_stream(lambda result, error: results.put(result or error))
    inputs = [random_array([rows, 2, 24], seed=rows) for rows in (9000, 1, 700)]
    for number, x in enumerate(inputs):
        client.async_stream_infer("dense", triton_inputs(triton, {"x": x}), request_id=str(number))
        client.async_stream_infer("absent", [])
    client.stop_stream()
    for number, x in enumerate(inputs):
        result = results.get(timeout=PATIENCE)
        assert result.get_response().id == str(number)
        assert_same_bits([result.as_numpy("y")], run_sard(models["dense"], {"x": x}))
        assert "unknown model 'absent'" in str(results.get(timeout=PATIENCE))
    assert results.empty()


def test_one_client_never_finds_the_queue_full(client):
    results = queue.Queue()
    for number in range(400):
        inputs = triton_inputs(triton, {"x": np.int32([number])})
        client.async_infer("int32", inputs, lambda result, error: results.put(result or error))
    answers = [results.get(timeout=PATIENCE).as_numpy("y")[0] for _ in range(400)]
    assert sorted(answers) == list(range(400))


def test_a_cancelled_call_cancels_its_run(server, client):
    def ask(trips):
        return triton_inputs(triton, {"trips": np.array(trips), "x": np.float32([1])})

    call = client.async_infer("slow", ask(2**62), lambda result, error: None)
    server.await_metric("sard_batch_rows_count", 1, model="slow")
    call.cancel()
    assert client.infer("slow", ask(1)).as_numpy("y") == [-1]
    assert server.metric("sard_errors_total", model="slow", code="499") == 1
    with pytest.raises(InferenceServerException, match=r"DEADLINE_EXCEEDED.*passed its deadline"):
        client.infer("slow", ask(2**62), timeout=1000)


def test_a_token_guards_all_but_health(models):
    with (
        serving(models["fixed"], "--grpc-port", 0, env={"SARD_TOKEN": "secret"}) as server,
        triton.InferenceServerClient(server.grpc_address) as client,
        grpc_channel(server) as channel,
    ):
        assert client.is_server_live()
        assert client.is_server_ready()
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        assert check(b"") == b"\x08\x01"  # SERVING
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            check(b"\n\5other")
        inputs = triton_inputs(triton, {"x": np.float32([[1, 2]])})
        for headers in (None, {"authorization": "Bearer secre"}):
            with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
                client.infer("fixed", inputs, headers=headers)
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            next(channel.stream_stream(REFLECTION)(iter([b":\0"])))
        client.infer("fixed", inputs, headers={"authorization": "Bearer secret"})


def assert_fields_agree(ours, theirs):
    for field in ours.fields:
        if field.name.startswith(("isLoaded", "isUnloaded")):
            return  # These responses are KServe's.
        if field.name == "model_name" and not theirs.fields:
            continue
        other = theirs.fields_by_name[field.name]
        facts = [(f.number, f.type, f.is_repeated, f.json_name) for f in (field, other)]
        assert facts[0] == facts[1], field.full_name
        if field.message_type:
            assert_fields_agree(field.message_type, other.message_type)
        if field.enum_type:
            values = [{v.name: v.number for v in f.enum_type.values} for f in (field, other)]
            assert values[0] == values[1]


def test_reflection_describes_tritons_messages(server):
    # The response's field 4 holds the file as a field 1, which is the form of a FileDescriptorSet.
    symbol = b"inference.GRPCInferenceService.ModelInfer"
    with grpc_channel(server) as channel:
        requests = [b'"%c%b' % (len(symbol), symbol), b":\0", b'"\1x']
        file, services, failure = channel.stream_stream(REFLECTION)(iter(requests))
    files = descriptor_pb2.FileDescriptorSet.FromString(
        service_pb2.ModelRepositoryParameter.FromString(file).bytes_param
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(files.file[0])
    theirs = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]
    methods = pool.FindServiceByName(theirs.full_name).methods
    assert len(methods) == 12
    for method in methods:
        other = theirs.methods_by_name[method.name]
        assert method.client_streaming == other.client_streaming
        assert_fields_agree(method.input_type, other.input_type)
        assert_fields_agree(method.output_type, other.output_type)
    assert b"grpc.health.v1.Health" in services
    assert b"no such file or symbol" in failure
