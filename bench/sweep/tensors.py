"""Operators that move, pick or sample elements, and those for signals."""

import numpy as np

from bench.sweep.case import Case, bools, f16, f32, f64, i64, u8

X = f32(1, 256, 768)
IMAGE = f32(1, 64, 56, 56)
BOXES = np.array([[i % 20, i % 17, 25 + i % 30, 20 + i % 31] for i in range(100)], np.float32)
CORNERS = np.random.default_rng(0).uniform(0, 600, (1, 2000, 2))
DETECTIONS = np.float32(np.concatenate([CORNERS, CORNERS + 60], axis=2))
DOUBLE = np.array([1, 1, 2, 2], np.float32)

CASES = [
    Case("Transpose heads", f32(1, 256, 12, 64), perm=[0, 2, 1, 3]),
    *(
        Case(f"Transpose {name}", make(1, 64, 56, 56), perm=[0, 2, 3, 1])
        for name, make in [("float32", f32), ("float16", f16), ("uint8", u8), ("int64", i64)]
    ),
    Case("Transpose picture", u8(1, 480, 640, 3), perm=[0, 3, 1, 2]),
    Case("Concat channels", IMAGE, IMAGE, axis=1),
    Case("Concat last", f32(8400, 4), f32(8400, 2), axis=1),
    Case("Split", f32(1, 128, 2304), outputs=3, axis=2, num_outputs=3),
    Case("Slice", X, [0], [384], [2]),
    Case("Slice step", IMAGE, [0, 0], [56, 56], [2, 3], [2, 2]),
    Case("Pad", IMAGE, [0, 0, 1, 1, 0, 0, 1, 1]),
    Case("Pad reflect", IMAGE, [0, 0, 3, 3, 0, 0, 3, 3], mode="reflect"),
    Case("CenterCropPad", u8(256, 256, 3), [224, 224, 3]),
    Case("Expand", f32(1, 1, 1, 256), [1, 4, 256, 256]),
    Case("Tile", f32(1, 64, 768), [1, 4, 1]),
    Case("DepthToSpace", IMAGE, blocksize=2, mode="CRD"),
    Case("SpaceToDepth", IMAGE, blocksize=2),
    Case("Trilu", f32(512, 512)),
    Case("ReverseSequence", f32(100, 8, 256), i64(8).within(50, 100)),
    Case("ConstantOfShape", i64(2).within(512, 513)),
    Case("EyeLike", f32(512, 512)),
    Case("Gather embedding", f32(8000, 384).constant, i64(1, 256).within(0, 8000)),
    Case("Gather last", X, i64(300).within(0, 768), axis=2),
    Case("GatherElements", X, i64(1, 256, 256).within(0, 768), axis=2),
    Case("GatherND", f32(128, 128, 32), i64(4000, 2).within(0, 128)),
    Case(
        "ScatterElements",
        X,
        i64(1, 256, 64).within(0, 768),
        f32(1, 256, 64),
        axis=2,
        reduction="max",
    ),
    Case("ScatterND", f32(2000, 128), np.arange(0, 2000, 2)[:, None], f32(1000, 128)),
    Case("TensorScatter", f32(1, 8, 512, 64), f32(1, 8, 1, 64), [100], version=24),
    Case("OneHot", i64(2048).within(0, 100), 100, np.array([0, 1], np.float32)),
    Case("NonZero", bools(256, 256)),
    Case("Compress", f32(8400, 16), bools(8400), axis=0),
    Case("Unique", i64(20000), outputs=4),
    Case("TopK vocabulary", f32(1, 32000), [50], outputs=2),
    Case("TopK detections", f32(1, 24000), [300], outputs=2),
    Case("TopK experts", f32(512, 64), [4], outputs=2),
    Case("TopK one", f32(64, 1000), [1], outputs=2),
    Case("TopK sort", f32(1, 5000), [5000], outputs=2),
    Case("TopK channels", f32(1, 21, 64, 64), [2], outputs=2, axis=1),
    Case("NonMaxSuppression", DETECTIONS, f32(1, 4, 2000), [100], np.array([0.5], np.float32)),
    Case("Resize nearest", IMAGE, None, DOUBLE),
    Case("Resize linear", IMAGE, None, DOUBLE, mode="linear"),
    Case("Resize cubic", f32(1, 3, 128, 128), None, DOUBLE, mode="cubic"),
    *(
        Case(f"Resize {name}", x, None, None, size, mode="linear", tolerance=1e-2, antialias=blurs)
        for name, x, size, blurs in [
            ("uint8 planes", u8(1, 3, 480, 640), [1, 3, 224, 224], 0),
            ("uint8 picture", u8(1, 480, 640, 3), [1, 224, 224, 3], 0),
            ("uint8 antialias", u8(1, 480, 640, 3), [1, 224, 224, 3], 1),
            ("uint8 features", u8(1, 28, 28, 64), [1, 56, 56, 64], 0),
        ]
    ),
    Case("Upsample", IMAGE, DOUBLE, version=9),
    Case("GridSample picture", f32(1, 3, 224, 224), f32(1, 224, 224, 2).within(-1, 1)),
    Case("GridSample features", f32(8, 32, 40, 40), f32(8, 300, 4, 2).within(-1, 1)),
    Case("GridSample nearest", IMAGE, f32(1, 56, 56, 2).within(-1, 1), mode="nearest"),
    Case("AffineGrid", f32(1, 2, 3), [1, 3, 224, 224]),
    Case("RoiAlign", IMAGE, BOXES, [0] * 100, output_height=7, output_width=7, version=21),
    Case(
        "MaxRoiPool", IMAGE, np.pad(BOXES[:20], [(0, 0), (1, 0)]), pooled_shape=[7, 7], version=21
    ),
    Case(
        "ms.CropAndResize", IMAGE, BOXES[:20] / 56, np.zeros(20, "i"), np.array([14, 14], np.int32)
    ),
    Case("Col2Im", f32(1, 32 * 9, 56 * 56), [56, 56], [3, 3], pads=[1] * 4),
    Case("Col2Im audio", f32(1, 1024, 200), [1, 51968], [1, 1024], strides=[1, 256]),
    Case("ms.UnfoldTensor", f32(1, 48000), dim=1, size=400, step=160),
    Case("DFT", f32(64, 512, 1), None, 1, onesided=1),
    Case("STFT", f32(1, 16000, 1), 160, f32(512).constant),
    *(Case(f"{name}Window", i64().within(4096, 4097)) for name in ("Blackman", "Hamming", "Hann")),
    Case("MelWeightMatrix", i64().within(80, 81), 2048, 16000, np.float32(0), np.float32(7600)),
    Case("Det", f32(1000, 3, 3)),
    Case("ms.Inverse", f32(1000, 3, 3), tolerance=1e-2),
    Case("ms.CDist", f64(256, 64), f64(100, 64), metric="sqeuclidean"),
]
