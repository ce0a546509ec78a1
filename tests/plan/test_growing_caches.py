"""A present that comes back as the past grows in place, and nobody can tell but by the profile."""

import ctypes
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import sard
from sard import OrtValue
from support import parse_model, random_array, run_sard
from support.compare import assert_close

PORTS = "g (float[B,2,P,4] past, float[B,2,N,4] new) => (float[B,2,?,4] present, float[?,?,?,?] y)"
ATTEND = "kt = Transpose<perm=[0,1,3,2]>(X) s = MatMul(new, kt) p = Softmax(s) Y = MatMul(p, X)"


def step(present, y):
    return f"{present} = Concat<axis=-2>(past, new) " + ATTEND.replace("X", present).replace("Y", y)


BODIES = {
    "concat": step("present", "y"),
    "if": f"""size = Size(past) has_past = Cast<to=9>(size)
        present, y = If(has_past) <
            then_branch = later () => (float[?,?,?,?] a, float[?,?,?,?] b) {{ {step("a", "b")} }},
            else_branch = first () => (float[?,?,?,?] c, float[?,?,?,?] d) {{
                c = Identity(new) d = Relu(new) }}>""",
    "operator": "y, present, unused = Attention<is_causal=1>(new, new, new, , past, past)",
    "grouped": """t = Transpose<perm=[0,2,1,3]>(new) flat = Constant<value_ints=[0,0,8]>()
        x = Reshape(t, flat) old = Shape<start=2, end=3>(past) added = Shape<start=2, end=3>(new)
        sum = Add(old, added) total = Cast<to=6>(sum) one = Constant<value=int32[1] {1}>()
        last = Sub(total, one) batch = Shape<end=1>(new) lasts = Expand(last, batch)
        o, present, unused = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2>(
            x, x, x, past, past, lasts, total)
        axis = Constant<value_ints=[1]>() y = Unsqueeze(o, axis)""",
}


class Decoder:
    def __init__(self, body, folder, ports=PORTS):
        self.model = parse_model(f"{ports} {{ {body} }}", opset=23)
        options = sard.SessionOptions()
        options.enable_profiling = True
        options.profile_file_prefix = str(folder / "trace")
        self.session = sard.InferenceSession(self.model.SerializeToString(), options)

    def step(self, past, new):
        feeds = {"past": past, "new": OrtValue.ortvalue_from_numpy(new)}
        return self.session.run_with_ort_values(None, feeds)

    def after(self, tokens):
        past = OrtValue.ortvalue_from_numpy(tokens[:, :, :0])
        for i in range(tokens.shape[2]):
            past, _ = self.step(past, tokens[:, :, i : i + 1])
        return past

    def events(self):
        """Those of each run."""
        runs = [[]]
        for event in json.loads(Path(self.session.end_profiling()).read_text()):
            runs[-1].append(event)
            if event["cat"] == "Session":
                runs.append([])
        return runs[:-1]

    def copies(self):
        """The numbers of the runs that copied a past."""
        kernels = [[event["args"].get("kernel") for event in run] for run in self.events()]
        return {run for run, names in enumerate(kernels) if "copy_past" in names}


@pytest.fixture(params=BODIES)
def decoder(request, tmp_path):
    return Decoder(BODIES[request.param], tmp_path)


def test_token_900_copies_no_cache(decoder):
    tokens = random_array([3, 2, 900, 4])
    present, y = decoder.step(decoder.after(tokens[:, :, :-1]), tokens[:, :, -1:])
    copies = decoder.copies()
    assert max(copies) == 768
    assert len(copies) < 20
    np.testing.assert_array_equal(present.numpy(), tokens)
    feeds = {"past": tokens[:, :, :-1], "new": tokens[:, :, -1:]}
    assert_close(y.numpy(), run_sard(decoder.model, feeds, "none")[1], 0, 1e-5)


@pytest.mark.parametrize(("form", "casts"), [("concat", 2), ("operator", 0), ("grouped", 0)])
def test_a_float16_cache_grows_and_is_read_as_it_is(form, casts, tmp_path):
    decoder = Decoder(BODIES[form], tmp_path, PORTS.replace("float", "float16"))
    tokens = random_array([1, 2, 20, 4], np.float16)
    present, y = decoder.step(decoder.after(tokens[:, :, :-1]), tokens[:, :, -1:])
    last = [e["args"] for e in decoder.events()[-1] if e["cat"] == "Node"]
    assert "copy_past" not in [facts["kernel"] for facts in last]
    (attention,) = [facts for facts in last if facts["kernel"] == "attention"]
    assert attention["op_name"].count("Cast") == casts
    np.testing.assert_array_equal(present.numpy(), tokens)
    feeds = {"past": tokens[:, :, :-1], "new": tokens[:, :, -1:]}
    assert_close(y.numpy(), run_sard(decoder.model, feeds, "none")[1], 0, 5e-3)


@pytest.mark.parametrize("form", ["concat", "operator", "grouped"])
def test_a_float32_cache_grows_in_a_float16_model(form, tmp_path):
    """As the converters write it when they keep the types of the inputs and outputs."""
    inner = re.sub(r"\b(past|new|present|y)\b", r"\1_half", BODIES[form])
    body = f"""past_half = Cast<to=10>(past) new_half = Cast<to=10>(new) {inner}
        present = Cast<to=1>(present_half) y = Cast<to=1>(y_half)"""
    decoder, tokens = Decoder(body, tmp_path), random_array([1, 2, 20, 4])
    present, y = decoder.step(decoder.after(tokens[:, :, :-1]), tokens[:, :, -1:])
    assert max(decoder.copies()) == 16
    rounded = tokens.astype(np.float16).astype(np.float32)
    np.testing.assert_array_equal(present.numpy(), rounded)
    feeds = {"past": rounded[:, :, :-1], "new": tokens[:, :, -1:]}
    assert_close(y.numpy(), run_sard(decoder.model, feeds, "none")[1], 0, 5e-3)


def test_two_continuations_of_one_past(decoder):
    left, right = random_array([1, 2, 20, 4]), random_array([1, 2, 20, 4], seed=1)
    right[:, :, :17] = left[:, :, :17]
    past = decoder.after(left[:, :, :17])
    ends = [past, past]
    for i in range(17, 20):
        for k, tokens in enumerate((left, right)):
            ends[k], _ = decoder.step(ends[k], tokens[:, :, i : i + 1])
    assert {run for run in decoder.copies() if run > 17} == {19}
    np.testing.assert_array_equal(ends[0].numpy(), left)
    np.testing.assert_array_equal(ends[1].numpy(), right)
    np.testing.assert_array_equal(past.numpy(), left[:, :, :17])


def test_threads_continue_one_past(decoder):
    tokens = random_array([2, 2, 17, 4])
    news = [random_array([2, 2, 2, 4], seed=seed) for seed in range(1, 9)]
    past = decoder.after(tokens)
    with ThreadPoolExecutor(4) as threads:
        presents = list(threads.map(lambda new: decoder.step(past, new)[0], news))
    for present, new in zip(presents, news, strict=True):
        np.testing.assert_array_equal(present.numpy(), np.concatenate([tokens, new], 2))


def test_through_a_binding(decoder):
    tokens = random_array([2, 2, 23, 4])
    binding = decoder.session.io_binding()
    binding.bind_cpu_input("past", tokens[:, :, :16])
    binding.bind_output("present")
    for i in range(16, 23):
        binding.bind_cpu_input("new", tokens[:, :, i : i + 1])
        decoder.session.run_with_iobinding(binding)
        binding.bind_ortvalue_input("past", binding.get_outputs()[0])
    assert decoder.copies() == {1}
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu()[0], tokens)


@pytest.mark.parametrize("way", ["numpy", "pointer", "dlpack", "run", "bound"])
def test_what_the_caller_sees_is_dense_and_its_own(decoder, way):
    tokens = random_array([1, 2, 18, 4])
    past, new = decoder.after(tokens[:, :, :17]), tokens[:, :, 17:]
    if way == "run":
        seen = decoder.session.run(None, {"past": past, "new": new})[0]
    elif way == "bound":
        seen, binding = np.zeros_like(tokens), decoder.session.io_binding()
        binding.bind_ortvalue_input("past", past)
        binding.bind_cpu_input("new", new)
        binding.bind_output("present", "cpu", 0, np.float32, seen.shape, seen.ctypes.data)
        decoder.step(past, new)
        decoder.session.run_with_iobinding(binding)
    else:
        present, _ = decoder.step(past, new)
        if way == "pointer":
            memory = ctypes.cast(present.data_ptr(), ctypes.POINTER(ctypes.c_float))
            seen = np.ctypeslib.as_array(memory, tokens.shape)
        else:
            seen = present.numpy() if way == "numpy" else np.from_dlpack(present)
    assert seen.flags.c_contiguous
    np.testing.assert_array_equal(seen, tokens)
    if seen.flags.writeable:
        seen[...] = 0
    np.testing.assert_array_equal(past.numpy(), tokens[:, :, :17])


def test_two_outputs_extend_one_past(tmp_path):
    body = "present = Concat<axis=2>(past, new) other = Neg(new) y = Concat<axis=2>(past, other)"
    decoder, tokens = Decoder(body, tmp_path), random_array([2, 2, 10, 4])
    present, y = decoder.step(decoder.after(tokens[:, :, :9]), tokens[:, :, 9:])
    np.testing.assert_array_equal(present.numpy(), tokens)
    tokens[:, :, 9:] *= -1
    np.testing.assert_array_equal(y.numpy(), tokens)


@pytest.mark.parametrize(("start", "end"), [(1, 99), (0, 9)])
def test_a_window_of_the_past_is_copied(tmp_path, start, end):
    body = f"""s = Constant<value_ints=[{start}]>() e = Constant<value_ints=[{end}]>()
        a = Constant<value_ints=[2]>() kept = Slice(past, s, e, a)
        present = Concat<axis=2>(kept, new) y = Neg(present)"""
    decoder, tokens = Decoder(body, tmp_path), random_array([2, 2, 13, 4])
    pasts, wanted = [OrtValue.ortvalue_from_numpy(tokens[:, :, :8])], [tokens[:, :, :8]]
    for i in range(8, 13):
        new = tokens[:, :, i : i + 1]
        pasts.append(decoder.step(pasts[-1], new)[0])
        wanted.append(np.concatenate([wanted[-1][:, :, start:end], new], 2))
    for past, array in zip(pasts, wanted, strict=True):
        np.testing.assert_array_equal(past.numpy(), array)
