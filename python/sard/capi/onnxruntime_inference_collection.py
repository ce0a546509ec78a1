"""The classes that ONNX Runtime defines in Python."""

from .._binding import IOBinding
from .._devices import OrtDevice
from .._session import InferenceSession
from .._values import OrtValue

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtDevice", "OrtValue", "Session"]
