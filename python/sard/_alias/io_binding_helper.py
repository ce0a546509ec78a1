"""The part of onnxruntime.transformers that optimum needs in order to run a model."""

from typing import Any

import numpy as np

from .._element_types import NUMBERS_BY_TEXT, dtype_of


class TypeHelper:
    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        if ort_type not in NUMBERS_BY_TEXT:
            raise ValueError(f"{ort_type} is not the type of a tensor")
        return NUMBERS_BY_TEXT[ort_type]

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type[np.generic]:
        return dtype_of(TypeHelper.ort_type_to_onnx_type(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        import torch

        return getattr(torch, dtype_of(TypeHelper.ort_type_to_onnx_type(ort_type)).name)
