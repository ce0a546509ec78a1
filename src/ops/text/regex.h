/* Regular expressions in RE2's syntax, over UTF-8. A search follows every path of the automaton at
 * once, so it takes time linear in the text. As in RE2, \w, \d, \s and \b know only ASCII.
 * Groups capture nothing. */
#ifndef OPS_TEXT_REGEX_H
#define OPS_TEXT_REGEX_H

#include "base/table.h"
#include "base/thread_pool.h"
#include "ops/text/unicode.h"

typedef enum member_kind {
    MEMBER_RANGE,
    MEMBER_ASCII_CLASS,
    MEMBER_UNICODE_CLASS
} member_kind;

/* One item of a set, such as a-z, \W or \p{Greek}. */
typedef struct set_member {
    member_kind kind;
    bool is_negated; /* as in RE2, this applies after the other cases are added */
    union {
        struct {
            uint32_t first, last;
        } range;
        const char *pairs; /* the two ends of each range; a 1 stands for the character 0 */
        unicode_class unicode;
    };
} set_member;

typedef struct character_set {
    uint64_t ascii[2]; /* the answers for the first 128 characters */
    const set_member *members;
    size_t member_count;
    bool is_negated, ignores_case;
} character_set;

typedef enum regex_code {
    REGEX_TAKE, /* a character of `set` */
    REGEX_JUMP, /* by `distance` */
    REGEX_FORK, /* go on, and also jump */
    REGEX_ACCEPT,
    /* These go on only where they hold. */
    REGEX_TEXT_START,
    REGEX_TEXT_END,
    REGEX_LINE_START,
    REGEX_LINE_END,
    REGEX_WORD_EDGE,
    REGEX_NO_WORD_EDGE
} regex_code;

typedef struct regex_step {
    regex_code code;
    int32_t distance;
    const character_set *set;
} regex_step;

typedef struct regex {
    const regex_step *steps;
    int32_t step_count;
} regex;

sard_status regex_compile(regex *result, sard_string pattern, arena *memory, sard_error *error);

/* Searches the members, and does not use `ascii`. */
bool character_set_has(const character_set *set, uint32_t character);

/* One thread's working memory for one expression. */
typedef struct regex_matcher {
    const regex *pattern;
    thread_pool *pool;
    struct regex_thread *threads[2];
    int32_t *pending;
    uint64_t *visited, round;
    /* The states that whole matches have met, which makes them one look-up for each character. */
    table states;
    struct regex_state *first_state;
    int32_t *key;
    size_t state_bytes;
} regex_matcher;

/* After false, return fail_memory(). */
bool regex_matcher_start(regex_matcher *matcher, const regex *pattern, thread_pool *pool,
                         arena *memory);

/* Finds the longest of the matches that start first, at or after byte `from`. regex_search and
 * regex_matches_whole both give false once the run must stop. */
bool regex_search(regex_matcher *matcher, sard_string subject, size_t from, sard_string *match);

bool regex_matches_whole(regex_matcher *matcher, sard_string subject);

#endif
