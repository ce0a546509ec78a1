/* A recursive-descent parser that writes the steps as it goes. Jumps are relative, so a finished
 * piece can be moved or repeated as it is. */
#include "base/limits.h"
#include "ops/text/regex.h"
#include "ops/text/unicode.h"

#include <string.h>

enum {
    UNBOUNDED = -1
};

typedef enum regex_flag {
    IGNORES_CASE = 1 << 0,
    MULTILINE = 1 << 1,
    DOT_TAKES_NEWLINE = 1 << 2
} regex_flag;

typedef struct parser {
    const char *at, *end;
    arena *memory;
    sard_error *error;
    unsigned flags;
    regex_step *steps;
    size_t step_count, step_capacity;
    /* The set that is being read. */
    set_member *members;
    size_t member_count, member_capacity;
} parser;

/* Each class is a list of ranges, as pairs of characters. */
static const struct {
    char name[8], letter, pairs[10];
} ascii_classes[] = {
    {"digit", 'd', "09"},    {"word", 'w', "09AZ__az"},
    {"", 's', "\t\n\f\r  "}, {"alnum", 0, "09AZaz"},
    {"alpha", 0, "AZaz"},    {"ascii", 0, "\1\177"},
    {"blank", 0, "\t\t  "},  {"cntrl", 0, "\1\37\177\177"},
    {"graph", 0, "!~"},      {"lower", 0, "az"},
    {"print", 0, " ~"},      {"punct", 0, "!/:@[`{~"},
    {"space", 0, "\t\r  "},  {"upper", 0, "AZ"},
    {"xdigit", 0, "09AFaf"},
};

static sard_status refuse(const parser *in, const char *reason) {
    return fail(in->error, SARD_INVALID_MODEL, "%s", reason);
}

static bool accept(parser *in, const char *expected) {
    size_t length = strlen(expected);
    bool is_next = length <= (size_t)(in->end - in->at) && memcmp(in->at, expected, length) == 0;
    in->at += is_next ? length : 0;
    return is_next;
}

static int peek(const parser *in) {
    return in->at < in->end ? (unsigned char)*in->at : -1;
}

/* Opens a gap of `count` steps at `place`. */
static sard_status open_gap(parser *in, size_t place, size_t count) {
    if (in->step_count + count > MAX_REGEX_STEPS)
        return fail(in->error, SARD_UNSUPPORTED, "it needs more than %d steps", MAX_REGEX_STEPS);
    regex_step *steps = memory_reserve(in->memory->account, in->steps, &in->step_capacity,
                                       in->step_count + count, sizeof *steps);
    if (!steps)
        return fail_memory(in->error);
    memmove(steps + place + count, steps + place, (in->step_count - place) * sizeof *steps);
    in->steps = steps;
    in->step_count += count;
    return SARD_OK;
}

static sard_status insert(parser *in, size_t place, regex_code code, ptrdiff_t distance) {
    TRY(open_gap(in, place, 1));
    in->steps[place] = (regex_step){.code = code, .distance = (int32_t)distance};
    return SARD_OK;
}

static sard_status emit(parser *in, regex_code code, ptrdiff_t distance) {
    return insert(in, in->step_count, code, distance);
}

static sard_status add_member(parser *in, set_member member) {
    set_member *members = memory_reserve(in->memory->account, in->members, &in->member_capacity,
                                         in->member_count + 1, sizeof *members);
    if (!members)
        return fail_memory(in->error);
    in->members = members;
    members[in->member_count++] = member;
    return SARD_OK;
}

static sard_status add_range(parser *in, uint32_t first, uint32_t last) {
    return add_member(in,
                      (set_member){.kind = MEMBER_RANGE, .range = {.first = first, .last = last}});
}

static sard_status add_class(parser *in, const char *pairs, bool is_negated) {
    return add_member(
        in, (set_member){.kind = MEMBER_ASCII_CLASS, .is_negated = is_negated, .pairs = pairs});
}

/* Emits the set that was read, and starts a new one. */
static sard_status emit_set(parser *in, bool is_negated) {
    character_set *set = arena_allocate(in->memory, sizeof *set);
    set_member *members = arena_copy(in->memory, in->members, in->member_count * sizeof *members);
    if (!set || !members)
        return fail_memory(in->error);
    *set = (character_set){.members = members,
                           .member_count = in->member_count,
                           .is_negated = is_negated,
                           .ignores_case = in->flags & IGNORES_CASE};
    for (uint32_t character = 0; character < 128; character++)
        set->ascii[character / 64] |= (uint64_t)character_set_has(set, character) << character % 64;
    in->member_count = 0;
    TRY(emit(in, REGEX_TAKE, 0));
    in->steps[in->step_count - 1].set = set;
    return SARD_OK;
}

/* Reads up to `most` digits. -1 when there are none; large numbers stick above LAST_CHARACTER. */
static int32_t read_number(parser *in, int base, int most) {
    int32_t number = -1;
    for (; most > 0; most--, in->at++) {
        int next = peek(in), letter = next | 32;
        int digit = next >= '0' && next <= '9' ? next - '0'
                    : letter >= 'a'            ? letter - 'a' + 10
                                               : base;
        if (digit >= base)
            break;
        number = number > LAST_CHARACTER ? number : (number < 0 ? 0 : number * base) + digit;
    }
    return number;
}

static sard_status read_character(parser *in, uint32_t *character) {
    static const char letters[] = "afnrtv", controls[] = "\a\f\n\r\t\v";
    bool is_escaped = accept(in, "\\");
    int next = peek(in);
    if (next < 0)
        return refuse(in, "it ends too soon");
    if (!is_escaped ||
        (next < 128 && (unsigned)(next | 32) - 'a' >= 26 && (unsigned)next - '0' >= 10)) {
        in->at += utf8_decode(in->at, in->end, character);
        return SARD_OK;
    }
    const char *control = strchr(letters, next), *start = in->at;
    int32_t code;
    if (control) {
        code = (unsigned char)controls[control - letters];
        in->at++;
    } else if (accept(in, "x{")) {
        code = read_number(in, 16, 8);
        code = accept(in, "}") ? code : -1;
    } else if (accept(in, "x")) {
        code = read_number(in, 16, 2);
    } else { /* one digit alone would refer to a group */
        code = read_number(in, 8, 3);
        code = next == '0' || in->at - start > 1 ? code : -1;
    }
    if (code < 0 || code > LAST_CHARACTER)
        return refuse(in, "it has an unknown escape");
    *character = (uint32_t)code;
    return SARD_OK;
}

/* After "\p" or "\P". The name is one letter, or is in braces. */
static sard_status read_unicode_class(parser *in, bool is_negated) {
    bool is_braced = accept(in, "{");
    is_negated ^= is_braced && accept(in, "^");
    if (peek(in) < 0)
        return refuse(in, "it ends too soon");
    const char *name = in->at;
    uint32_t letter;
    const char *end = is_braced ? memchr(name, '}', (size_t)(in->end - name))
                                : name + utf8_decode(name, in->end, &letter);
    if (!end)
        return refuse(in, "a brace is not closed");
    in->at = end + is_braced;
    set_member member = {.kind = MEMBER_UNICODE_CLASS, .is_negated = is_negated};
    if (!unicode_class_find(name, (size_t)(end - name), &member.unicode))
        return fail(in->error, SARD_INVALID_MODEL,
                    "'%.*s' is neither a general category, such as Lu, nor a script, such as Greek",
                    end - name < 40 ? (int)(end - name) : 40, name);
    return add_member(in, member);
}

/* Adds a class such as \d or \pL, a character, or within brackets a range, to the set. */
static sard_status read_member(parser *in, bool is_bracketed) {
    int escape = in->end - in->at >= 2 && in->at[0] == '\\' ? (unsigned char)in->at[1] : 0;
    if (escape == 'p' || escape == 'P') {
        in->at += 2;
        return read_unicode_class(in, escape == 'P');
    }
    for (size_t i = 0; i < COUNT_OF(ascii_classes); i++) {
        if (ascii_classes[i].letter == (escape | 32) && escape >= 'A') {
            in->at += 2;
            return add_class(in, ascii_classes[i].pairs, escape < 'a');
        }
    }
    uint32_t first, last;
    TRY(read_character(in, &first));
    last = first;
    if (is_bracketed && in->end - in->at >= 2 && in->at[1] != ']' && accept(in, "-"))
        TRY(read_character(in, &last));
    return last < first ? refuse(in, "a range runs backwards") : add_range(in, first, last);
}

/* After "[:". */
static sard_status read_named_class(parser *in) {
    bool is_negated = accept(in, "^");
    for (size_t i = 0; i < COUNT_OF(ascii_classes); i++)
        if (ascii_classes[i].name[0] && accept(in, ascii_classes[i].name) && accept(in, ":]"))
            return add_class(in, ascii_classes[i].pairs, is_negated);
    return refuse(in, "it names an unknown class");
}

static bool starts_named_class(parser *in) {
    return in->end - in->at > 2 && memcmp(in->at, "[:", 2) == 0 &&
           memmem(in->at + 2, (size_t)(in->end - in->at - 2), ":]", 2) && accept(in, "[:");
}

static sard_status read_brackets(parser *in) {
    bool is_negated = accept(in, "^");
    do
        TRY(starts_named_class(in) ? read_named_class(in) : read_member(in, true));
    while (!accept(in, "]"));
    return emit_set(in, is_negated);
}

static sard_status read_alternatives(parser *in, int depth);

/* After "(?". Stops before the ":" or ")". */
static sard_status read_flags(parser *in) {
    static const char letters[] = "imsU"; /* greed cannot change the longest match */
    for (bool turns_on = true; peek(in) != ':' && peek(in) != ')'; in->at++) {
        const char *letter = peek(in) > 0 ? strchr(letters, peek(in)) : NULL;
        if (peek(in) == '-' && turns_on)
            turns_on = false;
        else if (!letter)
            return refuse(in, "it has a kind of group that RE2's syntax lacks");
        else if (turns_on)
            in->flags |= 1U << (letter - letters);
        else
            in->flags &= ~(1U << (letter - letters));
    }
    return SARD_OK;
}

static sard_status read_group(parser *in, int depth) {
    unsigned outer_flags = in->flags;
    if (accept(in, "?P<") || accept(in, "?<")) {
        if (peek(in) == '=' || peek(in) == '!')
            return refuse(in, "it has a kind of group that RE2's syntax lacks");
        while (peek(in) >= 0 && !accept(in, ">"))
            in->at++;
    } else if (accept(in, "?")) {
        TRY(read_flags(in));
        if (*in->at++ == ')')
            return SARD_OK;
    }
    TRY(read_alternatives(in, depth + 1));
    in->flags = outer_flags;
    return accept(in, ")") ? SARD_OK : refuse(in, "a parenthesis is not closed");
}

/* After "\Q". `last` receives the place of the last character's step. */
static sard_status read_quoted(parser *in, size_t *last) {
    while (peek(in) >= 0 && !accept(in, "\\E")) {
        uint32_t character;
        in->at += utf8_decode(in->at, in->end, &character);
        *last = in->step_count;
        TRY(add_range(in, character, character));
        TRY(emit_set(in, false));
    }
    return SARD_OK;
}

static sard_status read_atom(parser *in, int depth) {
    static const struct {
        char spelling[3];
        regex_code code, multiline;
    } assertions[] = {
        {"^", REGEX_TEXT_START, REGEX_LINE_START},
        {"$", REGEX_TEXT_END, REGEX_LINE_END},
        {"\\A", REGEX_TEXT_START, REGEX_TEXT_START},
        {"\\z", REGEX_TEXT_END, REGEX_TEXT_END},
        {"\\b", REGEX_WORD_EDGE, REGEX_WORD_EDGE},
        {"\\B", REGEX_NO_WORD_EDGE, REGEX_NO_WORD_EDGE},
    };
    for (size_t i = 0; i < COUNT_OF(assertions); i++)
        if (accept(in, assertions[i].spelling))
            return emit(in, in->flags & MULTILINE ? assertions[i].multiline : assertions[i].code,
                        0);
    if (accept(in, "("))
        return read_group(in, depth);
    if (accept(in, "["))
        return read_brackets(in);
    if (accept(in, ".")) {
        if (!(in->flags & DOT_TAKES_NEWLINE))
            TRY(add_range(in, '\n', '\n'));
        return emit_set(in, true);
    }
    TRY(read_member(in, false));
    return emit_set(in, false);
}

/* A brace that starts no count is an ordinary character. */
static bool read_repeats(parser *in, int32_t *least, int32_t *most) {
    const char *start = in->at;
    *least = peek(in) == '+';
    *most = peek(in) == '?' ? 1 : UNBOUNDED;
    if (!accept(in, "*") && !accept(in, "+") && !accept(in, "?")) {
        *most = *least = accept(in, "{") ? read_number(in, 10, 9) : -1;
        if (*least >= 0 && accept(in, ","))
            *most = read_number(in, 10, 9);
        if (*least < 0 || !accept(in, "}")) {
            in->at = start;
            return false;
        }
    }
    accept(in, "?");
    return true;
}

/* Repeats the steps from `start` on. */
static sard_status repeat(parser *in, size_t start, int32_t least, int32_t most) {
    if (least > MAX_REGEX_REPEATS || most > MAX_REGEX_REPEATS ||
        (most != UNBOUNDED && most < least))
        return refuse(in, "a count of repeats runs backwards, or is above 1000");
    size_t length = in->step_count - start;
    int32_t copies = most != UNBOUNDED ? most : least > 0 ? least : 1;
    if (copies == 0)
        in->step_count = start;
    for (int32_t copy = 0; copy < copies && length > 0; copy++) {
        if (copy > 0) {
            TRY(open_gap(in, in->step_count, length));
            regex_step *fresh = in->steps + in->step_count - length;
            memcpy(fresh, fresh - length, length * sizeof *fresh);
        }
        size_t place = in->step_count - length;
        if (most == UNBOUNDED && copy == copies - 1)
            TRY(emit(in, REGEX_FORK, -(ptrdiff_t)length));
        if (copy >= least)
            TRY(insert(in, place, REGEX_FORK, (ptrdiff_t)(in->step_count - place) + 1));
    }
    return SARD_OK;
}

static sard_status read_sequence(parser *in, int depth) {
    while (peek(in) >= 0 && peek(in) != '|' && peek(in) != ')') {
        size_t start = in->step_count;
        int32_t least, most;
        if (read_repeats(in, &least, &most))
            return refuse(in, "a repeat has nothing to repeat");
        TRY(accept(in, "\\Q") ? read_quoted(in, &start) : read_atom(in, depth));
        if (read_repeats(in, &least, &most))
            TRY(repeat(in, start, least, most));
    }
    return SARD_OK;
}

static sard_status read_alternatives(parser *in, int depth) {
    if (depth > MAX_REGEX_NESTING)
        return fail(in->error, SARD_UNSUPPORTED, "it nests more than %d groups", MAX_REGEX_NESTING);
    /* Until the end is known, each jump to it holds the place of the jump before. */
    ptrdiff_t last_jump = -1;
    for (;;) {
        size_t start = in->step_count;
        TRY(read_sequence(in, depth));
        if (!accept(in, "|"))
            break;
        TRY(insert(in, start, REGEX_FORK, (ptrdiff_t)(in->step_count - start) + 2));
        TRY(emit(in, REGEX_JUMP, last_jump));
        last_jump = (ptrdiff_t)in->step_count - 1;
    }
    while (last_jump >= 0) {
        ptrdiff_t earlier = in->steps[last_jump].distance;
        in->steps[last_jump].distance = (int32_t)((ptrdiff_t)in->step_count - last_jump);
        last_jump = earlier;
    }
    return SARD_OK;
}

static sard_status read_pattern(parser *in, regex *result) {
    TRY(read_alternatives(in, 0));
    if (peek(in) >= 0)
        return refuse(in, "a parenthesis is not opened");
    TRY(emit(in, REGEX_ACCEPT, 0));
    result->steps = arena_copy(in->memory, in->steps, in->step_count * sizeof(regex_step));
    result->step_count = (int32_t)in->step_count;
    return result->steps ? SARD_OK : fail_memory(in->error);
}

sard_status regex_compile(regex *result, sard_string pattern, arena *memory, sard_error *error) {
    if (pattern.length > MAX_REGEX_STEPS)
        return fail(error, SARD_UNSUPPORTED, "a pattern is longer than %d bytes", MAX_REGEX_STEPS);
    const char *start = pattern.length ? pattern.data : "";
    parser in = {.at = start, .end = start + pattern.length, .memory = memory, .error = error};
    sard_status status = read_pattern(&in, result);
    memory_free(in.steps);
    memory_free(in.members);
    if (status != SARD_OK)
        error_prefix(error, "the pattern '%.*s'", pattern.length < 80 ? (int)pattern.length : 80,
                     start);
    return status;
}
