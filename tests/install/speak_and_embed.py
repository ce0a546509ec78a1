"""Runs fastembed and Piper, here and in workers, and prints what each process got as JSON."""

import json
import multiprocessing
import os
import sys

import joblib
import numpy as np
import onnxruntime
from fastembed import TextEmbedding
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TOKENIZER = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
SENTENCES = ["The cat sleeps on the sofa.", "A kitten naps on the couch.", "Taxes are due in May."]


def download(folder):
    """fastembed expects the model beside its tokenizer."""
    for name in (*TOKENIZER, "onnx/model.onnx"):
        hf_hub_download("Xenova/all-MiniLM-L6-v2", name, local_dir=folder)
    os.replace(f"{folder}/onnx/model.onnx", f"{folder}/model.onnx")
    hf_hub_download("rhasspy/piper-voices", f"{VOICE}.json")
    return folder, hf_hub_download("rhasspy/piper-voices", VOICE)


def work(folder, voice_path):
    embedder = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=folder)
    voice = PiperVoice.load(voice_path)
    (speech,) = voice.synthesize("Hello.", SynthesisConfig(noise_scale=0, noise_w_scale=0))
    with open("/proc/self/maps") as maps:
        has_real_runtime = "onnxruntime_pybind11_state" in maps.read()
    return {
        "runtimes": [type(each).__module__ for each in (embedder.model.model, voice.session)],
        "has_real_runtime": has_real_runtime,
        "embeddings": np.array(list(embedder.embed(SENTENCES))).tolist(),
        "speech": speech.audio_float_array.tolist(),
    }


if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    files = download(sys.argv[1])
    results = [work(*files)]
    if "--workers" in sys.argv:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            results.append(pool.apply(work, files))
        results += joblib.Parallel(2, backend="loky")([joblib.delayed(work)(*files)])
    print(json.dumps(results))
