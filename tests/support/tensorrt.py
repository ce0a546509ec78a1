"""Short forms of TensorRT's calls, for the tests of sard.tensorrt."""

import numpy as np

import sard.tensorrt as trt

from .models import parse_model, random_array

CLASSIFIER = parse_model(
    """m (float[n, 3, h, w] image) => (float[n, 32] scores) {
        features = Conv<pads = [1, 1, 1, 1]>(image, kernel)
        active = Relu(features)
        pooled = GlobalAveragePool(active)
        flat = Flatten(pooled)
        scores = MatMul(flat, matrix)
    }""",
    {"kernel": random_array((16, 3, 3, 3)), "matrix": random_array((16, 32))},
)
RANGE = ((1, 3, 4, 4), (2, 3, 8, 8), (4, 3, 8, 8))
RESHAPE = parse_model("m (float[n] x, int64[2] size) => (float[a, b] y) { y = Reshape(x, size) }")
NON_ZERO = parse_model(
    "m (float[4] x) => (int64[1, k] found, float[4] y) { found = NonZero(x) y = Neg(x) }"
)
LOOKUP = parse_model(
    """m (int64[n] ids) => (float[n, 2] rows, int64[n] twice) {
        rows = Gather(table, ids)
        twice = Add(ids, ids)
    }""",
    {"table": np.arange(10, dtype=np.float32).reshape(5, 2)},
)


class Log(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.messages = {severity: [] for severity in trt.ILogger.Severity}

    def log(self, severity, msg):
        self.messages[severity].append(msg)

    def take(self, severity=trt.Logger.ERROR):
        taken, self.messages[severity] = self.messages[severity], []
        return "\n".join(taken)


class Build:
    """Each profile maps the inputs' names to their min, opt and max."""

    def __init__(self, model, *profiles):
        self.log = Log()
        self.builder = trt.Builder(self.log)
        self.network, self.config = (
            self.builder.create_network(),
            self.builder.create_builder_config(),
        )
        self.parser = trt.OnnxParser(self.network, self.log)
        assert self.parser.parse(model.SerializeToString()), self.log.take()
        self.profiles = [self.builder.create_optimization_profile() for _ in profiles]
        for profile, ranges in zip(self.profiles, profiles, strict=True):
            for name, limits in ranges.items():
                profile.set_shape(name, *limits)
            assert self.config.add_optimization_profile(profile) >= 0

    def serialize(self):
        return self.builder.build_serialized_network(self.network, self.config)

    def engine(self):
        serialized = self.serialize()
        assert serialized, self.log.take()
        engine = trt.Runtime(self.log).deserialize_cuda_engine(serialized)
        assert engine, self.log.take()
        return engine

    def context(self):
        return self.engine().create_execution_context()


class Allocator(trt.IOutputAllocator):
    def __init__(self, allocate):
        trt.IOutputAllocator.__init__(self)
        self.allocate, self.addresses, self.shapes = allocate, {}, {}

    def reallocate_output(self, tensor_name, memory, size, alignment):
        self.addresses[tensor_name] = self.allocate(size)
        return self.addresses[tensor_name]

    def notify_shape(self, tensor_name, shape):
        self.shapes[tensor_name] = tuple(shape)


class Calibrator(trt.IInt8EntropyCalibrator2):
    """`place` gives the address of a batch, and may reuse one buffer."""

    def __init__(self, batches, place, cache=None):
        trt.IInt8EntropyCalibrator2.__init__(self)
        self.batches, self.place, self.cache = iter(batches), place, cache

    def get_batch(self, names):
        assert names == ["image"]
        batch = next(self.batches, None)
        return None if batch is None else [self.place(batch)]

    def read_calibration_cache(self):
        return self.cache
