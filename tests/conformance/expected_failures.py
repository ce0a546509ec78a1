"""The official cases that Sard does not pass: why, and how each must fail.

A listed case that passes, or fails in another way, fails the run.
"""

from sard.capi.onnxruntime_pybind11_state import NotImplemented as Unsupported

_GROUPS = [
    (
        "the domain ai.onnx.preview.training is for training",
        Unsupported,
        """adagrad adagrad_multiple adam adam_multiple momentum momentum_multiple
        nesterov_momentum gradient_of_add gradient_of_add_and_mul""",
    ),
    (
        "the domain ai.onnx.preview is not stable; the expanded forms of these cases pass",
        Unsupported,
        """flexattention flexattention_causal_mask flexattention_diff_head_sizes
        flexattention_double flexattention_fp16 flexattention_gqa flexattention_prob_mod
        flexattention_relative_positional flexattention_scaled flexattention_score_mod
        flexattention_soft_cap""",
    ),
    (
        "ImageDecoder needs image libraries, and the library depends on none",
        Unsupported,
        """image_decoder_decode_bmp_rgb image_decoder_decode_jpeg2k_rgb
        image_decoder_decode_jpeg_bgr image_decoder_decode_jpeg_grayscale
        image_decoder_decode_jpeg_rgb image_decoder_decode_png_rgb image_decoder_decode_pnm_rgb
        image_decoder_decode_tiff_rgb image_decoder_decode_webp_rgb""",
    ),
    (
        "the expected output is a draw from numpy's random number generator",
        AssertionError,
        """bernoulli bernoulli_expanded bernoulli_double bernoulli_double_expanded bernoulli_seed
        bernoulli_seed_expanded training_dropout training_dropout_default
        training_dropout_default_mask training_dropout_mask""",
    ),
    (
        "the case aligns the corners of a fractional size, unlike PyTorch and ONNX Runtime",
        AssertionError,
        """resize_downsample_scales_cubic_align_corners
        resize_downsample_scales_linear_align_corners""",
    ),
    (
        "the case's indices do not point into output_shape, unlike PyTorch's and ONNX Runtime's",
        AssertionError,
        "maxunpool_export_with_output_shape",
    ),
]

EXPECTED_FAILURES = {
    f"test_{name}": (reason, error) for reason, error, names in _GROUPS for name in names.split()
}
