"""ONNX files as their authors published them."""

import json
import shutil
from importlib.resources import files
from pathlib import Path

import numpy as np

from bench.catalogue import MINILM, Model, speech, tokens

PIPER_VOICES = "rhasspy/piper-voices"
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

# "Hello world." and "The quick brown fox jumps over the lazy dog, and then it runs home."
PHONEMES = {
    "short": "həlˈoʊ wˈɜːld.",  # noqa: RUF001
    "long": "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ, ænd ðˈɛn ɪt ɹˈʌnz hˈoʊm.",  # noqa: RUF001
}


def download(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file))


def minilm(model: Model) -> None:
    from transformers import AutoTokenizer

    shutil.copyfile(download(MINILM, "onnx/model.onnx"), model.path)
    for sample, inputs in tokens.samples(AutoTokenizer.from_pretrained(MINILM)).items():
        model.add_sample(sample, inputs)


def piper_symbols() -> dict[str, list[int]]:
    settings = json.loads(download(PIPER_VOICES, f"{PIPER_VOICE}.json").read_text("utf-8"))
    return dict(settings["phoneme_id_map"])


def piper(model: Model) -> None:
    """Both noise scales are zero, so that the voice is deterministic."""
    shutil.copyfile(download(PIPER_VOICES, PIPER_VOICE), model.path)
    table = piper_symbols()
    for sample, phonemes in PHONEMES.items():
        ids = [table[symbol][0] for symbol in "_".join(f"^{phonemes}$")]
        scales = np.array([0, 1, 0], np.float32)
        model.add_sample(
            sample,
            {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales},
        )


def silero_vad(model: Model) -> None:
    shutil.copyfile(str(files("silero_vad") / "data/silero_vad.onnx"), model.path)
    wave = speech.spoken()
    np.save(model.folder / "speech.npy", wave)
    voiced = wave[speech.RATE + 4000 :]
    for sample, rate, batch, window in (("16khz", 16000, 1, 576), ("8khz", 8000, 3, 288)):
        chunks = voiced[:: speech.RATE // rate][: batch * window].reshape(batch, window)
        state = np.zeros((2, batch, 128), np.float32)
        model.add_sample(sample, {"input": chunks, "state": state, "sr": np.array(rate)})


def light_resnet50(model: Model) -> None:
    """IR 3, with weights that are listed as inputs or made by ConstantOfShape."""
    shutil.copyfile(str(files("onnx") / "backend/test/data/light/light_resnet50.onnx"), model.path)
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    model.add_sample("random", {"gpu_0/data_0": image})
