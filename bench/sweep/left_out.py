"""The operators that the sweep has no case for, by reason.

Those of com.microsoft.nchwc have none either: their layout depends on the processor, and they run
as the standard operators.
"""

LEFT_OUT = {
    "it changes no element, or reads only sizes": """
        BitCast Dropout Flatten Identity Reshape Shape Size Squeeze Unsqueeze ms.ExpandDims""",
    "its time is that of its subgraph": "If Loop Scan SequenceMap",
    "it passes tensors along, or copies them as Concat and Split do": """
        ConcatFromSequence Optional OptionalGetElement OptionalHasElement SequenceAt
        SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength
        SplitToSequence""",
    "its time is that of converting a Python dict": "ml.CastMap ml.DictVectorizer",
    "it is another name or an older form of an operator that has a case": """
        Affine Crop DynamicSlice ImageScaler ParametricSoftplus Scale ScaledTanh Scatter
        ml.TreeEnsemble ms.ConvTransposeWithDynamicPads ms.DequantizeLinear ms.GatherND
        ms.GridSample ms.MaxpoolWithMask ms.Pad ms.QLinearConv ms.QuantizeLinear
        ms.Range ms.TransposeMatMul ms.Trilu ms.Unique""",
    "it expands into operators that have cases": """
        ms.BranchwiseRMSNorm ms.EngramGate ms.GatedAdd ms.GatedRMSNorm ms.HyperConnectionPostMix
        ms.HyperConnectionPreMix ms.LinearAttentionGate ms.MatMulInteger16 ms.QAttention
        ms.QEmbedLayerNormalization ms.ScaledSiLU""",
    "onnxruntime has it only in its own domain, where it has a case": """
        CausalConvWithState LinearAttention""",
}
