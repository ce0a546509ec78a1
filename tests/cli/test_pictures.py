"""Decoding and resizing give Pillow's pixels."""

import io
import struct
import subprocess
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from support.command import BUILD


@pytest.fixture(scope="module")
def tool():
    def call(data, channels=3, *geometry):
        """The pixels, or the error message."""
        command = [BUILD / "cli/picture_tool", *map(str, (channels, *geometry))]
        result = subprocess.run(command, input=data, capture_output=True, timeout=60, check=False)
        if result.returncode == 0:
            assert result.stderr == b""
            return np.asarray(Image.open(io.BytesIO(result.stdout)))
        assert (result.returncode, result.stderr.count(b"\n")) == (1, 1), result.stderr.decode()
        return result.stderr.decode()

    return call


def noise(width=37, height=23, channels=3):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8)
    return Image.frombytes({3: "RGB", 4: "CMYK"}[channels], (width, height), pixels.tobytes())


def encode(picture, kind, **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def pillow(data, mode="RGB"):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert(mode))


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(width, height, depth, colour, rows, interlaced=False, before=b"", after=b""):
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    data = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + before + data + after + chunk(b"IEND", b"")
    )


def bmp(width, height, bits, method, pixels, table=b""):
    header = struct.pack("<IiiHHI20x", 40, width, height, 1, bits, method) + table
    return b"BM" + struct.pack("<I4xI", 0, 14 + len(header)) + header + pixels


def tiff(width, height, samples, tags):
    """One strip, which follows the header."""
    tags = {256: width, 257: height, 273: 8, 279: len(samples)} | tags
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, tags[tag]) for tag in sorted(tags))
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(samples)) + samples + directory


def with_alpha(picture):
    picture.putalpha(noise().getchannel(0))
    return picture


BYTES = noise().tobytes()
PICTURES = {
    "png": lambda: encode(noise(), "PNG"),
    "png grey": lambda: encode(noise().convert("L"), "PNG"),
    "png 1-bit": lambda: encode(noise().convert("1"), "PNG"),
    "png palette": lambda: encode(noise().quantize(200), "PNG"),
    "png 2-bit palette": lambda: encode(noise().quantize(4), "PNG", bits=2),
    "png transparent palette": lambda: encode(noise().quantize(9), "PNG", transparency=3),
    "png transparent colour": lambda: encode(noise(), "PNG", transparency=noise().getpixel((0, 0))),
    "png alpha": lambda: encode(with_alpha(noise()), "PNG"),
    "png grey alpha": lambda: encode(with_alpha(noise().convert("L")), "PNG"),
    "png 4-bit grey": lambda: png(4, 2, 4, 0, [b"\x0f\x37", b"\xa1\xc8"]),
    "png gamma": lambda: png(2, 1, 8, 0, [b"\x40\x90"], before=chunk(b"gAMA", b"\0\1\x86\xa0")),
    "png animated": lambda: encode(
        noise(), "PNG", save_all=True, append_images=[noise().rotate(9)]
    ),
    "jpeg": lambda: encode(noise(), "JPEG"),
    "jpeg 4:4:4": lambda: encode(noise(), "JPEG", subsampling=0),
    "jpeg 4:2:2": lambda: encode(noise(), "JPEG", subsampling=1),
    "jpeg rgb": lambda: encode(noise(), "JPEG", keep_rgb=True),
    "jpeg grey": lambda: encode(noise().convert("L"), "JPEG"),
    "jpeg progressive": lambda: encode(noise(), "JPEG", progressive=True),
    "jpeg cmyk": lambda: encode(noise(channels=4), "JPEG"),
    "jpeg with a trailer": lambda: encode(noise(), "JPEG") + b"a phone's video clip",
    "jpeg with two frames": lambda: encode(noise(), "MPO", save_all=True, append_images=[noise()]),
    "webp": lambda: encode(noise(), "WEBP"),
    "webp lossless": lambda: encode(noise(), "WEBP", lossless=True),
    "webp alpha": lambda: encode(with_alpha(noise()), "WEBP"),
    "webp animated": lambda: encode(
        noise(), "WEBP", save_all=True, append_images=[noise().rotate(9)]
    ),
    "bmp": lambda: encode(noise(), "BMP"),
    "bmp 1-bit": lambda: encode(noise().convert("1"), "BMP"),
    "bmp palette": lambda: encode(noise().quantize(200), "BMP"),
    "bmp alpha": lambda: encode(with_alpha(noise()), "BMP"),
    "bmp 4-bit": lambda: bmp(7, 3, 4, 0, BYTES[:12], BYTES[:64]),
    "bmp 16-bit from the top": lambda: bmp(3, -4, 16, 0, BYTES[:32]),
    "bmp bit fields": lambda: bmp(4, 4, 16, 3, BYTES[:32], struct.pack("<3I", 0xF800, 0x7E0, 0x1F)),
    "bmp 8-bit runs": lambda: bmp(5, 2, 8, 1, b"\2\7\0\3abc\0\0\0\5z\0\1", BYTES[:1024]),
    "bmp 4-bit runs": lambda: bmp(7, 2, 4, 2, b"\3a\0\4bc\0\0\7z\0\1", BYTES[:64]),
    "tiff": lambda: encode(noise(), "TIFF"),
    "tiff big": lambda: encode(noise(), "TIFF", big_tiff=True),
    "tiff lzw": lambda: encode(noise(), "TIFF", compression="tiff_lzw"),
    "tiff jpeg": lambda: encode(noise(), "TIFF", compression="jpeg"),
    "tiff fax": lambda: encode(noise().convert("1"), "TIFF", compression="group4"),
    "tiff palette": lambda: encode(noise().quantize(200), "TIFF"),
    "tiff alpha": lambda: encode(with_alpha(noise()), "TIFF"),
    "tiff grey alpha": lambda: encode(with_alpha(noise().convert("L")), "TIFF"),
    "tiff premultiplied": lambda: tiff(5, 4, BYTES[:80], {258: 8, 262: 2, 277: 4, 338: 1}),
    "tiff 16-bit": lambda: tiff(5, 4, BYTES[:120], {258: 16, 262: 2, 277: 3}),
    "tiff with two pages": lambda: encode(noise(), "TIFF", save_all=True, append_images=[noise(5)]),
}


@pytest.mark.parametrize("name", PICTURES)
def test_decoding(tool, name):
    data = PICTURES[name]()
    np.testing.assert_array_equal(tool(data), pillow(data))
    np.testing.assert_array_equal(tool(data, 1), Image.fromarray(pillow(data)).convert("L"))


@pytest.mark.parametrize(("colour", "channels"), [(0, 1), (4, 2), (2, 3), (6, 4)])
@pytest.mark.parametrize("interlaced", [False, True])
def test_16_bit_samples_keep_their_high_byte(tool, colour, channels, interlaced):
    samples = np.random.default_rng(0).integers(0, 1 << 16, (13, 11, channels)).astype(">u2")
    adam7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
    passes = [*adam7, (0, 1, 1, 2)] if interlaced else [(0, 0, 1, 1)]
    rows = [row.tobytes() for x, y, dx, dy in passes for row in samples[y::dy, x::dx]]
    expected = samples[..., [0, 0, 0] if channels < 3 else [0, 1, 2]] >> 8
    np.testing.assert_array_equal(tool(png(11, 13, 16, colour, rows, interlaced)), expected)


def exif(orientation, order="<"):
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, 2)
    width = struct.pack(f"{order}HHII", 0x100, 4, 1, 37)
    return header + width + struct.pack(f"{order}HHIHHI", 0x112, 3, 1, orientation, 0, 0)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(("kind", "order"), [("JPEG", "<"), ("JPEG", ">"), ("PNG", ">")])
def test_exif_orientation(tool, kind, order, orientation):
    data = encode(noise(), kind, exif=b"Exif\0\0" + exif(orientation, order))
    pixels = tool(data)
    assert pixels.shape[:2] == ((37, 23) if 5 <= orientation <= 8 else (23, 37))
    np.testing.assert_array_equal(pixels, pillow(data))


def test_exif_after_the_pixels_of_a_png(tool):
    assert tool(png(2, 1, 8, 0, [b"\1\2"], after=chunk(b"eXIf", exif(8))), 1).tolist() == [[2], [1]]


def xmp(orientation, form='<rdf:Description tiff:Orientation="{}"/>'):
    return form.format(orientation).encode()


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(
    "form", ['tiff:Orientation="{}"', "<tiff:Orientation>{}</tiff:Orientation>"]
)
def test_xmp_orientation(tool, form, orientation):
    data = encode(noise(), "JPEG", xmp=xmp(orientation, form))
    np.testing.assert_array_equal(tool(data), pillow(data))


NO_ORIENTATION = exif(6).replace(b"\x12\1", b"\x13\1")
XMP_SEGMENT, XMP_KEY = b"http://ns.adobe.com/xap/1.0/\0", b"XML:com.adobe.xmp\0"


def hex_profile(data):
    """EXIF data as ImageMagick stores it."""
    digits = (b"Exif\0\0" + data).hex()
    return f"\nexif\n{len(digits) // 2:8}\n{digits[:72]}\n{digits[72:]}\n".encode()


SEGMENTS = {
    "none": [],
    "exif": [b"Exif\0\0" + exif(8)],
    "upright exif": [b"Exif\0\0" + exif(1)],
    "invalid exif": [b"Exif\0\0" + exif(0)],
    "exif without orientation": [b"Exif\0\0" + NO_ORIENTATION],
    "exif in two parts": [b"Exif\0\0" + exif(5)[:15], b"Exif\0\0" + exif(5)[15:]],
    "exif with two prefixes": [b"Exif\0\0" * 2 + exif(4)],
    "xmp": [XMP_SEGMENT + xmp(3)],
    "xmp without orientation": [XMP_SEGMENT + xmp("")],
    "xmp with two": [XMP_SEGMENT + xmp("") + xmp(2) + xmp(7)],
}


@pytest.mark.parametrize("name", SEGMENTS)
def test_precedence_in_a_jpeg(tool, name):
    plain, other = encode(noise(), "JPEG", dpi=(72, 72)), [XMP_SEGMENT + xmp(6)]
    for bodies in (SEGMENTS[name], SEGMENTS[name] + other, other + SEGMENTS[name]):
        segments = [b"\xff\xe1" + struct.pack(">H", len(body) + 2) + body for body in bodies]
        data = plain[:2] + b"".join(segments) + plain[2:]
        np.testing.assert_array_equal(tool(data), pillow(data))


CHUNKS = {
    "eXIf": chunk(b"eXIf", exif(8)),
    "eXIf upright": chunk(b"eXIf", exif(1)),
    "eXIf with a prefix": chunk(b"eXIf", b"Exif\0\0" + exif(4)),
    "eXIf without orientation": chunk(b"eXIf", NO_ORIENTATION),
    "tEXt exif": chunk(b"tEXt", b"exif\0" + exif(2)),
    "tEXt profile": chunk(b"tEXt", b"Raw profile type exif\0" + hex_profile(exif(5))),
    "zTXt profile": chunk(
        b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(hex_profile(exif(7, ">")))
    ),
    "tEXt xmp": chunk(b"tEXt", XMP_KEY + xmp(3)),
    "zTXt xmp": chunk(b"zTXt", XMP_KEY + b"\0" + zlib.compress(xmp(4))),
    "iTXt xmp": chunk(b"iTXt", XMP_KEY + b"\0\0\0\0" + xmp(6)),
    "iTXt xmp compressed": chunk(b"iTXt", XMP_KEY + b"\1\0en\0x\0" + zlib.compress(xmp(2))),
    "comment": chunk(b"tEXt", b"Comment\0" + xmp(6)),
}


@pytest.mark.parametrize("name", CHUNKS)
def test_precedence_in_a_png(tool, name):
    others = [b"", CHUNKS["iTXt xmp"], CHUNKS["tEXt profile"]]
    for other in others:
        for before, after in [(CHUNKS[name], other), (other, CHUNKS[name])]:
            data = png(3, 2, 8, 0, [b"\1\2\3", b"\4\5\6"], before=before, after=after)
            np.testing.assert_array_equal(tool(data), pillow(data))


def test_damaged_exif_is_ignored(tool):
    upright = pillow(encode(noise(), "JPEG"))
    for damaged in [exif(6)[:length] for length in range(30)] + [b"II*\0\xff\xff\xff\xff"]:
        data = encode(noise(), "JPEG", exif=b"Exif\0\0" + damaged)
        np.testing.assert_array_equal(tool(data), upright)


sides = st.one_of(st.integers(1, 12), st.integers(1, 300))


@settings(max_examples=150)
@given(st.tuples(sides, sides), st.tuples(sides, sides), st.sampled_from(["L", "RGB"]), st.data())
def test_resizing(tool, source, size, mode, data):
    left, top = (data.draw(st.integers(0, side - 1)) for side in size)
    width = size[0] - left - data.draw(st.integers(0, size[0] - left - 1))
    height = size[1] - top - data.draw(st.integers(0, size[1] - top - 1))
    picture = noise(*source).convert(mode)
    expected = picture.resize(size, Image.Resampling.BILINEAR)
    file = encode(picture, "PNG", compress_level=0)
    np.testing.assert_array_equal(
        tool(file, len(mode), *size, left, top, width, height),
        expected.crop((left, top, left + width, top + height)),
    )


@pytest.mark.parametrize("name", ["png", "jpeg", "jpeg progressive"])
def test_a_picture_that_is_cut_short_is_refused(tool, name):
    data = PICTURES[name]()
    for length in range(4, len(data) - 20, len(data) // 15):
        assert "cut short" in tool(data[:length])


@pytest.mark.parametrize(
    "name",
    [
        "png palette",
        "jpeg cmyk",
        "jpeg progressive",
        "webp animated",
        "bmp 4-bit runs",
        "tiff 16-bit",
    ],
)
def test_damage_gives_a_picture_or_a_message(tool, name):
    data = PICTURES[name]()
    generator = np.random.default_rng(0)
    outcomes = []
    for _ in range(40):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[generator.integers(0, len(data), 3)] = generator.integers(0, 256, 3)
        outcomes.append(tool(damaged.tobytes()))
    assert any(isinstance(outcome, str) for outcome in outcomes)


@pytest.mark.parametrize("name", ["webp", "bmp", "bmp 8-bit runs", "tiff", "tiff lzw"])
def test_other_pictures_that_are_cut_short_are_refused(tool, name):
    data = PICTURES[name]()
    for length in (20, len(data) // 2, len(data) - (5 if "bmp" in name else 100)):
        assert "cut short" in tool(data[:length])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_of_a_webp_and_a_tiff(tool, orientation):
    expected = pillow(encode(noise(), "PNG", exif=exif(orientation, "<")))
    for data in [
        encode(noise(), "WEBP", lossless=True, exif=exif(orientation, "<")),
        encode(noise(), "WEBP", lossless=True, xmp=xmp(orientation)),
        tiff(37, 23, BYTES + b"\0", {258: 8, 262: 2, 274: orientation, 277: 3}),
    ]:
        np.testing.assert_array_equal(tool(data), expected)


def test_16_bit_grey_and_floats_in_a_tiff(tool):
    grey = tool(tiff(5, 4, BYTES[:40], {258: 16, 262: 1}))
    assert grey[..., 0].tobytes() == BYTES[1:40:2]
    assert "32-bit samples" in tool(encode(noise().convert("F"), "TIFF"))


def test_size_limits(tool):
    assert "past the limit" in tool(bmp(20000, -20000, 24, 0, b""))
    assert "past the limit" in tool(tiff(20000, 20000, BYTES[:2], {258: 8, 259: 5, 262: 1}))
    animation = PICTURES["webp animated"]()
    assert "past the limit" in tool(animation[:24] + b"\0\x50\0" * 2 + animation[30:])
    assert "20000x20000 pixels is past the limit" in tool(png(20000, 20000, 8, 0, [b""]))
    assert "past the limit" in tool(png(2**31 - 1, 1, 8, 0, [b""]))
    data = encode(noise(), "JPEG")
    huge = data.replace(struct.pack(">HH", 23, 37), struct.pack(">HH", 60000, 60000), 1)
    assert "60000x60000 pixels is past the limit" in tool(huge)


def test_scan_limit(tool):
    data = PICTURES["jpeg progressive"]()
    start = data.index(b"\xff\xda")
    end = data.index(b"\xff\xc4", start)
    assert "limit of 500 scans" in tool(data[:start] + data[start:end] * 600 + data[end:])


def test_other_formats_are_named(tool):
    assert "the format is GIF" in tool(encode(noise(), "GIF"))
    for text in (b"<html>", b"BMW and other makes of car"):
        assert "not a JPEG, PNG, WebP, BMP or TIFF" in tool(text)
