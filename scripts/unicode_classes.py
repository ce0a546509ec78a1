#!/usr/bin/env python3
"""Prints src/ops/text/unicode_classes.h.

The specification defines regular expressions as RE2's, so the classes are measured on the RE2 in
onnxruntime. Which characters are cases of each other comes from Python.

Usage: scripts/unicode_classes.py > src/ops/text/unicode_classes.h
"""

import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

CATEGORY_NAMES = """
Cc Cf Co Cs Ll Lm Lo Lt Lu Mc Me Mn Nd Nl No Pc Pd Pe Pf Pi Po Ps Sc Sk Sm So Zl Zp Zs
"""
SCRIPT_NAMES = """
Adlam Ahom Anatolian_Hieroglyphs Arabic Armenian Avestan Balinese Bamum Bassa_Vah Batak Bengali
Bhaiksuki Bopomofo Brahmi Braille Buginese Buhid Canadian_Aboriginal Carian Caucasian_Albanian
Chakma Cham Cherokee Chorasmian Common Coptic Cuneiform Cypriot Cypro_Minoan Cyrillic Deseret
Devanagari Dives_Akuru Dogra Duployan Egyptian_Hieroglyphs Elbasan Elymaic Ethiopic Georgian
Glagolitic Gothic Grantha Greek Gujarati Gunjala_Gondi Gurmukhi Han Hangul Hanifi_Rohingya Hanunoo
Hatran Hebrew Hiragana Imperial_Aramaic Inherited Inscriptional_Pahlavi Inscriptional_Parthian
Javanese Kaithi Kannada Katakana Kawi Kayah_Li Kharoshthi Khitan_Small_Script Khmer Khojki Khudawadi
Lao Latin Lepcha Limbu Linear_A Linear_B Lisu Lycian Lydian Mahajani Makasar Malayalam Mandaic
Manichaean Marchen Masaram_Gondi Medefaidrin Meetei_Mayek Mende_Kikakui Meroitic_Cursive
Meroitic_Hieroglyphs Miao Modi Mongolian Mro Multani Myanmar Nabataean Nag_Mundari Nandinagari
New_Tai_Lue Newa Nko Nushu Nyiakeng_Puachue_Hmong Ogham Ol_Chiki Old_Hungarian Old_Italic
Old_North_Arabian Old_Permic Old_Persian Old_Sogdian Old_South_Arabian Old_Turkic Old_Uyghur Oriya
Osage Osmanya Pahawh_Hmong Palmyrene Pau_Cin_Hau Phags_Pa Phoenician Psalter_Pahlavi Rejang Runic
Samaritan Saurashtra Sharada Shavian Siddham SignWriting Sinhala Sogdian Sora_Sompeng Soyombo
Sundanese Syloti_Nagri Syriac Tagalog Tagbanwa Tai_Le Tai_Tham Tai_Viet Takri Tamil Tangsa Tangut
Telugu Thaana Thai Tibetan Tifinagh Tirhuta Toto Ugaritic Vai Vithkuqi Wancho Warang_Citi Yezidi Yi
Zanabazar_Square
"""
CATEGORIES, SCRIPTS = CATEGORY_NAMES.split(), SCRIPT_NAMES.split()
SURROGATES = range(0xD800, 0xE000)
EVERYTHING = "".join(chr(code) for code in range(1, sys.maxunicode + 1) if code not in SURROGATES)


def members(name: str) -> list[int]:
    """The characters of one class, but for U+0000 and the surrogates."""
    pattern, domain = rf"\p{{{name}}}+", "com.microsoft"
    node = helper.make_node(
        "Tokenizer",
        ["x"],
        ["y"],
        domain=domain,
        mark=0,
        mincharnum=1,
        pad_value="",
        tokenexp=pattern,
    )
    x, y = (helper.make_tensor_value_info(port, TensorProto.STRING, None) for port in "xy")
    model = helper.make_model(
        helper.make_graph([node], "members", [x], [y]),
        ir_version=10,
        opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid(domain, 1)],
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (tokens,) = session.run(None, {"x": np.array([EVERYTHING], object)})
    return [*map(ord, "".join(tokens.ravel()))]


def classify(names: list[str]) -> dict[int, int]:
    """Each character's class, counted from 1."""
    return {code: number for number, name in enumerate(names, 1) for code in members(name)}


def runs(classes: dict[int, int], codes: Iterable[int]) -> Iterator[str]:
    last = None
    for code in codes:
        if classes.get(code, 0) != last:
            last = classes.get(code, 0)
            yield hex(code << 8 | last)


def case_links() -> Iterator[str]:
    orbits = defaultdict(list)
    for character in EVERYTHING:
        if character.lower() != character.upper():
            orbits[character.casefold()].append(character)
    links = [
        (ord(character), ord(following))
        for orbit in orbits.values()
        for character, following in zip(orbit, orbit[1:] + orbit[:1], strict=True)
        if following != (character.upper() if character.lower() == character else character.lower())
    ]
    return (f"{{{character:#x},{following:#x}}}" for character, following in sorted(links))


def print_array(comment: str, declaration: str, items: Iterable[str]) -> None:
    body = textwrap.fill(
        ", ".join(items) + ",", 100, initial_indent="    ", subsequent_indent="    "
    )
    print(f"\n/* {comment} */\nstatic const {declaration} = {{\n{body}\n}};")


def main() -> None:
    categories = classify(CATEGORIES) | {0: CATEGORIES.index("Cc") + 1}
    categories |= dict.fromkeys(SURROGATES, CATEGORIES.index("Cs") + 1)
    scripts = classify(SCRIPTS) | {0: SCRIPTS.index("Common") + 1}
    scriptless = {CATEGORIES.index(name) + 1 for name in ("Co", "Cs")}
    if {code for code, number in categories.items() if number not in scriptless} != set(scripts):
        sys.exit("some characters have no script: add the new scripts to SCRIPT_NAMES")
    print(
        "/* Figures from the Unicode Character Database, version 15.1, for unicode.c alone.\n"
        " * scripts/unicode_classes.py writes this file.\n"
        " *\n"
        " * A run is its first character times 256, plus its class: a place in the list of names,\n"
        " * counted from 1, or 0 for none. It lasts until the next run. */\n"
        "#ifndef OPS_TEXT_UNICODE_CLASSES_H\n#define OPS_TEXT_UNICODE_CLASSES_H\n\n"
        "#include <stdint.h>\n\n// clang-format off",
        end="",
    )
    print_array(
        "The general categories.", "char category_names[][3]", (f'"{n}"' for n in CATEGORIES)
    )
    print_array(
        "A character that is not assigned has no category.",
        "uint32_t category_runs[]",
        runs(categories, range(sys.maxunicode + 1)),
    )
    print_array("The scripts.", "char *const script_names[]", (f'"{n}"' for n in SCRIPTS))
    print_array(
        "These hold only for the characters that have a category.",
        "uint32_t script_runs[]",
        runs(scripts, sorted(categories)),
    )
    print_array(
        "A character and its next case, where that may not be its lower or its upper case.",
        "uint16_t case_links[][2]",
        case_links(),
    )
    print("// clang-format on\n\n#endif")


if __name__ == "__main__":
    main()
