"""sherpa-onnx speaks with the Piper voice in a folder, and finds speech with Silero VAD."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import sherpa_onnx as sherpa

voice, detector, recording = sys.argv[1:]
vits = sherpa.OfflineTtsVitsModelConfig(
    model=f"{voice}/voice.onnx",
    tokens=f"{voice}/tokens.txt",
    lexicon=f"{voice}/lexicon.txt",
    noise_scale=0,
    noise_scale_w=0,
)
speaker = sherpa.OfflineTts(sherpa.OfflineTtsConfig(sherpa.OfflineTtsModelConfig(vits=vits)))
audio = speaker.generate("hello world")

config = sherpa.VadModelConfig(sherpa.SileroVadModelConfig(model=detector), sample_rate=16000)
listener = sherpa.VoiceActivityDetector(config, buffer_size_in_seconds=30)
wave = np.load(recording)
for start in range(0, len(wave), 512):
    listener.accept_waveform(wave[start : start + 512])
listener.flush()
spans = []
while not listener.empty():
    spans.append([listener.front.start, len(listener.front.samples)])
    listener.pop()

maps = Path("/proc/self/maps").read_text()
libraries = sorted(set(re.findall(r"/.*/libonnxruntime\.so[.\d]*$", maps, re.MULTILINE)))
print(json.dumps({"libraries": libraries, "samples": list(audio.samples), "spans": spans}))
