"""Mixed precision on CUDA's tactics, and what ResNet-50 and BERT-base launch with `--fp16`."""

import pytest

import sard
from support import architectures
from support.gpu import assert_agrees
from support.mixed_precision import CASES, OVERFLOWS, check_mixed, check_overflow
from support.runtimes import run_sard

BUILDERS = {"resnet50": architectures.resnet50, "bert-base": architectures.bert_base}


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("name", CASES)
def test_products_run_on_tensor_cores(driver, caplog, name, precision):
    driver.count("mma:float")
    check_mixed(name, precision, "cuda", tactics="mma")
    assert driver["mma:float"] > 0
    assert caplog.messages == []


@pytest.mark.parametrize("tactics", ["mma", "cublaslt,cudnn"])
@pytest.mark.parametrize("name", OVERFLOWS)
def test_no_tactic_hides_an_overflow(driver, caplog, name, tactics):
    check_overflow(name, "cuda", tactics=tactics)
    assert ["does not fit float16" in message for message in caplog.messages] == [True]


@pytest.fixture(scope="module", params=BUILDERS)
def network(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("networks") / "fp16.onnx"
    sard.build(BUILDERS[request.param](1)[0].SerializeToString(), path, precision="fp16")
    return request.param, path


def test_networks_agree_with_float32(driver, network):
    name, path = network
    model, feeds = BUILDERS[name](1)
    assert_agrees(
        run_sard(path, feeds, provider="cuda", tactics="tiled"), run_sard(model, feeds), 4e-3
    )


def test_counts_of_networks(fresh_process, network):
    """The number of processors is read when the driver is opened, so this needs a new process."""
    name, path = network
    program = f"""
from support import architectures
for batch in (1, 32):
    feeds = architectures.{BUILDERS[name].__name__}(batch)[1]
    architectures.check_counts({name!r}, {str(path)!r}, feeds, stand_in)"""
    assert fresh_process(program, {"processors": 132})[2] == ""
