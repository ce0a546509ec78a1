"""The string operators and their regular expressions, against onnxruntime and Python."""

import random
import unicodedata

import numpy as np
import pytest

from support import check, make_session, node_model, run_onnxruntime, run_sard

SENTENCES = ["Héllo, wörld: a_1 b", "", "  два слова\n日本語 x2 ", "aab-abb;ab", "A.B\tc]d\\"]
# Those that every version of Unicode, and so of Python, agrees on.
CHARACTERS = [
    c
    for c in map(chr, range(1, 0x21000))
    if unicodedata.ucd_3_2_0.category(c) == unicodedata.category(c) not in ("Cn", "Cs", "Co")
]


def strings(items):
    return {"x": np.array(items, object)}


def agree(operator, feeds, **attributes):
    model = node_model(operator, feeds, **attributes)
    check(model, feeds, run_onnxruntime(model, feeds))


def tokenize(items, mark=0, mincharnum=1, **attributes):
    settings = {"mark": mark, "mincharnum": mincharnum, "pad_value": "#"} | attributes
    agree("Tokenizer", strings(items), domain="com.microsoft", **settings)


@pytest.mark.parametrize(
    "pattern",
    [
        "[a-zA-Z0-9_]+",
        r"\b\w\w+\b",
        r"[\p{L}\pN]+",
        r"\PL+|\S",
        ".",
        "..",
        "a|ab|abb",
        "(?i)h[É]l+|[^a-w]",
        r"(?m)^.|.$",
        r"[[:punct:][:upper:]]",
        r"[]\\\x{e9}\x41-\103]",
        r"\Qa_1\E|(?P<name>b{2})|(?s:.日)",
        "x*",
    ],
)
@pytest.mark.parametrize("mark", [0, 1])
def test_token_expressions(pattern, mark):
    tokenize(SENTENCES, mark, tokenexp=pattern)
    if pattern not in (".", "x*"):
        tokenize([SENTENCES[:2], SENTENCES[2:4]], mark, 3, tokenexp=pattern)


@pytest.mark.parametrize("separators", [[""], [" "], [" ", r"\.", ",", ";|-"], [r"\W+"]])
@pytest.mark.parametrize("mark", [0, 1])
def test_separators(separators, mark):
    tokenize(SENTENCES, mark, separators=separators)
    tokenize(["", ""], mark, separators=separators)


def random_pattern(generator, depth=0):
    def piece():
        if depth < 2 and generator.random() < 0.3:
            atom = f"({random_pattern(generator, depth + 1)})"
        elif generator.random() < 0.15:
            return generator.choice(["^", "$", r"\b", r"\B"])
        else:
            atom = generator.choice(["a", "b", " ", ".", "[ab]", "[^a]", r"\w"])
        return atom + generator.choice(["", "", "*", "+", "?", "{2}", "{0,2}", "{2,}", "+?", "{0}"])

    counts = [generator.randint(1, 3) for _ in range(generator.randint(1, 3))]
    return "|".join("".join(piece() for _ in range(count)) for count in counts)


@pytest.mark.parametrize("seed", range(8))
def test_random_patterns(seed):
    generator = random.Random(seed)
    subjects = ["".join(generator.choices("aab ", k=n % 9)) for n in range(60)]
    for _ in range(15):
        pattern = random_pattern(generator)
        agree("RegexFullMatch", strings(subjects), pattern=pattern)
        tokenize([subject + "!" for subject in subjects], tokenexp=f"({pattern})[ab]")


@pytest.mark.parametrize("seed", range(4))
def test_many_subjects_share_states(seed):
    """After some hundred characters the matcher builds an automaton, until that grows too large."""
    generator = random.Random(seed)
    subjects = ["".join(generator.choices("aaabb \né", k=n % 7)) for n in range(800)]
    for flags in ["", "(?m)", "(?ms)"] * 3:
        agree("RegexFullMatch", strings(subjects), pattern=flags + random_pattern(generator))
    subjects = ["".join(generator.choices("ab", k=200)) for _ in range(40)]
    agree("RegexFullMatch", strings(subjects), pattern="[ab]*a[ab]{13}")


def test_matching_does_not_backtrack():
    feeds = strings(["a" * 50000, "a" * 50000 + "b"])
    model = node_model("RegexFullMatch", feeds, pattern="((a*)*|a+a+)*b")
    check(model, feeds, [np.array([False, True])], timeout=20)


def test_quadratic_work_times_out():
    text, codes = strings(["a" * 10**6]), {"x": np.zeros(10**6, np.int64)}
    tokens = {"mark": 0, "mincharnum": 1, "pad_value": "#", "tokenexp": "a|a*b"}
    grams = {"mode": "TF", "min_gram_length": 2, "max_gram_length": 2, "max_skip_count": 2**62}
    grams |= {"ngram_counts": [0, 0], "ngram_indexes": [0], "pool_int64s": [0, 0]}
    for model, feeds in [
        (node_model("Tokenizer", text, domain="com.microsoft", **tokens), text),
        (node_model("TfIdfVectorizer", codes, **grams), codes),
    ]:
        with pytest.raises(Exception, match="timeout"):
            run_sard(model, feeds, timeout=0.05)


@pytest.mark.parametrize(
    "pattern",
    [
        *["(", ")", "[a", "*a", "a**", "\\", r"\1", "(?=a)", "(?<!a)", "(?i", "[b-a]", "a{2,1}"],
        *[r"\x{110000}", "[[:nothing:]]", "((a{999}){999}){999}", "(" * 999],
    ],
)
def test_bad_patterns(pattern):
    with pytest.raises(Exception, match="the pattern"):
        make_session(node_model("RegexFullMatch", strings(["a"]), pattern=pattern))


@pytest.mark.parametrize(("action", "change"), [("LOWER", str.lower), ("UPPER", str.upper)])
def test_case_mapping(action, change):
    # Unicode 16 gave these two an upper case.
    simple = [c for c in CHARACTERS if len(change(c)) == 1 and c not in "\u019b\u0264"]
    feeds = strings(simple)
    model = node_model("StringNormalizer", feeds, case_change_action=action)
    check(model, feeds, [np.array([*map(change, simple)], object)])


@pytest.mark.parametrize(
    ("locale", "expected"), [("C", ["ÉtÉ", "Ⱥ", ""]), ("fr_FR.UTF-8", ["ⱥ", ""])]
)
def test_stop_words_follow_the_locale(locale, expected):
    feeds = strings([["The", "ÉTÉ", "Ⱥ", ""]])
    settings = {"case_change_action": "LOWER", "stopwords": ["THE", "été"], "locale": locale}
    check(node_model("StringNormalizer", feeds, **settings), feeds, [np.array([expected], object)])


@pytest.mark.parametrize("delimiter", [None, ",", "ab"])
@pytest.mark.parametrize("maxsplit", [None, 1, 2])
def test_string_split(delimiter, maxsplit):
    feeds = strings([[" a,b  c ,, d ", ""], ["   ", "abaabab,"]])
    agree("StringSplit", feeds, outputs=2, delimiter=delimiter, maxsplit=maxsplit)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 3, 0), (2, 2, 2), (1, 3, 50)])
@pytest.mark.parametrize("shape", [(40,), (300, 9), (2, 0)])
@pytest.mark.parametrize("dtype", [np.int32, str])
def test_n_grams(mode, shortest, longest, skips, shape, dtype):
    x = np.random.default_rng(0).integers(0, 4, shape).astype(dtype)
    pool = np.array([2, 0, 0, 1, 1, 1, 2, 0, 0, 1, 2, 2, 2, 2]).astype(dtype).tolist()
    agree(
        "TfIdfVectorizer",
        {"x": x.astype(object) if dtype is str else x},
        mode=mode,
        min_gram_length=shortest,
        max_gram_length=longest,
        max_skip_count=skips,
        ngram_counts=[0, 2, 8],
        ngram_indexes=[6, 0, 2, 1, 5, 3, 4],
        weights=[0.5 + n for n in range(7)],
        **{"pool_strings" if dtype is str else "pool_int64s": pool},
    )


@pytest.mark.parametrize(
    "wrong",
    [{"ngram_counts": [0, 1]}, {"ngram_counts": [9]}, {"ngram_indexes": [0]}, {"weights": [1.0]}],
)
def test_a_pool_that_does_not_add_up(wrong):
    feeds = {"x": np.array([1, 2])}
    settings = {"mode": "TF", "min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0}
    settings |= {"ngram_counts": [0], "ngram_indexes": [0, 1], "pool_int64s": [1, 2]} | wrong
    with pytest.raises(Exception, match="ngram_indexes"):
        run_sard(node_model("TfIdfVectorizer", feeds, **settings), feeds)
