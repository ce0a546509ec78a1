"""The operators of classical machine learning, and those for text."""

import math
from typing import Any

from bench.sweep.case import WORDS, Case, f32, i64, texts, weights

ROWS = f32(1000, 50)
CATEGORIES, NUMBERS = texts(10000).within(1, 2), i64(10000).within(0, 120)
KEYS, CLASSES = list(range(100)), list(range(10))
RBF: dict[str, Any] = {"kernel_type": "RBF", "kernel_params": [0.01, 0.0, 3.0]}
RBF |= {"support_vectors": f32(100 * 50), "coefficients": f32(100), "rho": [0.1]}
LINEAR: dict[str, Any] = RBF | {"kernel_type": "LINEAR"}


def forest(leaf_prefix: str, trees: int = 50, depth: int = 6) -> dict[str, Any]:
    """The attributes of full trees, in which node i has the children 2i + 1 and 2i + 2."""
    branches = 2**depth - 1
    nodes = [(tree, i) for tree in range(trees) for i in range(2 * branches + 1)]
    leaves = [(tree, i) for tree, i in nodes if i >= branches]
    return {
        "nodes_treeids": [tree for tree, _ in nodes],
        "nodes_nodeids": [i for _, i in nodes],
        "nodes_modes": ["BRANCH_LEQ" if i < branches else "LEAF" for _, i in nodes],
        "nodes_truenodeids": [2 * i + 1 if i < branches else 0 for _, i in nodes],
        "nodes_falsenodeids": [2 * i + 2 if i < branches else 0 for _, i in nodes],
        "nodes_featureids": i64(len(nodes)).within(0, 50),
        "nodes_values": f32(len(nodes)),
        f"{leaf_prefix}_treeids": [tree for tree, _ in leaves],
        f"{leaf_prefix}_nodeids": [i for _, i in leaves],
        f"{leaf_prefix}_ids": [tree % 3 for tree, _ in leaves],
        f"{leaf_prefix}_weights": f32(len(leaves)),
    }


CASES = [
    Case("ml.ArrayFeatureExtractor", ROWS, list(range(0, 50, 2))),
    Case("ml.Binarizer", ROWS),
    Case("ml.FeatureVectorizer", ROWS, ROWS, inputdimensions=[50, 50]),
    Case("ml.Imputer", ROWS, imputed_value_floats=f32(50), replaced_value_float=math.nan),
    Case("ml.Imputer int64", i64(1000, 50).within(0, 9), imputed_value_int64s=i64(50)),
    Case("ml.Normalizer", ROWS, norm="L2"),
    Case("ml.Scaler", ROWS, offset=f32(50), scale=f32(50)),
    Case("ml.LabelEncoder integers", NUMBERS, keys_int64s=KEYS, values_int64s=KEYS[::-1]),
    Case(
        "ml.LabelEncoder sparse", NUMBERS, keys_int64s=[i**3 for i in KEYS], values_floats=f32(100)
    ),
    Case("ml.LabelEncoder strings", CATEGORIES, keys_strings=WORDS, values_int64s=CLASSES),
    Case("ml.CategoryMapper", CATEGORIES, cats_strings=WORDS, cats_int64s=CLASSES),
    Case("ml.OneHotEncoder", NUMBERS.within(0, 10), cats_int64s=CLASSES),
    Case("ml.LinearRegressor", ROWS, coefficients=weights(50), intercepts=[0.5]),
    Case(
        "ml.LinearClassifier",
        ROWS,
        outputs=2,
        coefficients=weights(500),
        intercepts=weights(10),
        classlabels_ints=CLASSES,
        post_transform="SOFTMAX",
    ),
    Case(
        "ml.SVMRegressor linear",
        ROWS,
        coefficients=weights(50),
        rho=[0.1],
        n_supports=0,
        kernel_type="LINEAR",
        kernel_params=[0.0] * 3,
    ),
    Case("ml.SVMRegressor vectors", ROWS, n_supports=100, **LINEAR),
    Case("ml.SVMRegressor", ROWS, n_supports=100, **RBF),
    Case(
        "ml.SVMClassifier",
        ROWS,
        outputs=2,
        vectors_per_class=[50, 50],
        classlabels_ints=[0, 1],
        **RBF,
    ),
    Case("ml.TreeEnsembleRegressor", ROWS, n_targets=3, **forest("target")),
    Case(
        "ml.TreeEnsembleClassifier",
        ROWS,
        outputs=2,
        classlabels_int64s=[0, 1, 2],
        **forest("class"),
    ),
    Case("ml.ZipMap", f32(1000, 10), classlabels_int64s=CLASSES),
    Case("ml.ZipMap strings", f32(1000, 10), classlabels_strings=WORDS),
    Case("ms.MurmurHash3", CATEGORIES),
    Case("RegexFullMatch", texts(2000), pattern=r"(\w+ )*(red|green|blue)( \w+)*"),
    Case("StringConcat", texts(2000), texts(2000)),
    Case("StringSplit", texts(2000), outputs=2),
    Case("StringNormalizer", CATEGORIES, stopwords=["the", "of"], is_case_sensitive=1, locale="C"),
    Case("ms.Tokenizer", texts(1000), mark=0, mincharnum=1, pad_value="#", tokenexp=r"\w+"),
    Case(
        "TfIdfVectorizer",
        i64(100, 100).within(0, 120),
        mode="TF",
        min_gram_length=1,
        max_gram_length=1,
        max_skip_count=0,
        ngram_counts=[0],
        ngram_indexes=KEYS,
        pool_int64s=KEYS,
    ),
]
