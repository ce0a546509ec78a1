"""The text that the server reads from files must be UTF-8."""

from support.command import sard_error
from support.server import serving


def test_a_token_file(models, tmp_path):
    (tmp_path / "token").write_bytes(b"caf\xe9\n")
    message = sard_error("serve", models["fixed"], "--port=0", "--token-file", tmp_path / "token")
    assert "token: line 1 is not UTF-8 text (byte 0xE9 at offset 3)" in message


def test_a_configuration(models, tmp_path):
    for name in ("good", "bad"):
        (tmp_path / name / "1").mkdir(parents=True)
        (tmp_path / name / "1/model.onnx").symlink_to(models["fixed"])
    (tmp_path / "bad/config.json").write_text("{}", encoding="utf-16")
    with serving(tmp_path) as server:
        message = server.call("/v2/models/bad")[1]["error"]
    assert "config.json: line 1 is not UTF-8 text (byte 0xFF at offset 0)" in message
