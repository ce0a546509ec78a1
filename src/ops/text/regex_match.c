#include "ops/text/regex.h"
#include "ops/text/unicode.h"

#include <string.h>

enum {
    ROUNDS_BEFORE_STATES = 512, /* fewer characters do not repay building them */
    MOST_STATE_BYTES = 1 << 20
};

/* A path that waits at a step for the next character. Lists are in the order of `start`. */
typedef struct regex_thread {
    int32_t step;
    size_t start;
} regex_thread;

typedef struct search {
    regex_matcher *matcher;
    sard_string subject;
    size_t at;
    regex_thread *waiting;
    int32_t waiting_count;
    size_t start, end; /* of the best match; `start` is SIZE_MAX while there is none */
} search;

static bool is_listed(const set_member *member, uint32_t character) {
    if (member->kind == MEMBER_RANGE)
        return character >= member->range.first && character <= member->range.last;
    if (member->kind == MEMBER_UNICODE_CLASS)
        return unicode_class_has(member->unicode, character);
    for (const char *pair = member->pairs; character < 128 && *pair; pair += 2)
        if ((pair[0] == 1 || (int)character >= pair[0]) && (int)character <= pair[1])
            return true;
    return false;
}

bool character_set_has(const character_set *set, uint32_t character) {
    uint32_t cases[MAX_CASES] = {character};
    int count = 1;
    while (set->ignores_case && count < MAX_CASES &&
           (cases[count] = unicode_next_case(cases[count - 1])) != character)
        count++;
    for (size_t i = 0; i < set->member_count; i++) {
        bool has = false;
        for (int j = 0; !has && j < count; j++)
            has = is_listed(&set->members[i], cases[j]);
        if (has != set->members[i].is_negated)
            return !set->is_negated;
    }
    return set->is_negated;
}

static inline bool takes(const character_set *set, uint32_t character) {
    return character < 128 ? set->ascii[character / 64] >> character % 64 & 1
                           : character_set_has(set, character);
}

bool regex_matcher_start(regex_matcher *matcher, const regex *pattern, thread_pool *pool,
                         arena *memory) {
    size_t count = (size_t)pattern->step_count;
    *matcher = (regex_matcher){.pattern = pattern,
                               .pool = pool,
                               .threads = {arena_array(memory, count, sizeof(regex_thread)),
                                           arena_array(memory, count, sizeof(regex_thread))},
                               .pending = arena_array(memory, count, sizeof(int32_t)),
                               .visited = arena_array(memory, count, sizeof(uint64_t)),
                               .states.memory = memory,
                               .key = arena_array(memory, count + 1, sizeof(int32_t))};
    return matcher->key && matcher->threads[0] && matcher->threads[1] && matcher->pending &&
           matcher->visited;
}

static bool is_word_at(sard_string subject, size_t at) {
    unsigned byte = at < subject.length ? (unsigned char)subject.data[at] : 0;
    return (byte | 32) - 'a' < 26 || byte - '0' < 10 || byte == '_';
}

static bool assertion_holds(regex_code code, sard_string subject, size_t at) {
    if (code == REGEX_TEXT_START || code == REGEX_LINE_START)
        return at == 0 || (code == REGEX_LINE_START && subject.data[at - 1] == '\n');
    if (code == REGEX_TEXT_END || code == REGEX_LINE_END)
        return at == subject.length || (code == REGEX_LINE_END && subject.data[at] == '\n');
    return (is_word_at(subject, at - 1) != is_word_at(subject, at)) == (code == REGEX_WORD_EDGE);
}

/* Adds the threads that `index` leads to without a character. A step keeps the first that comes. */
static inline void follow(search *state, int32_t index, size_t start) {
    regex_matcher *matcher = state->matcher;
    for (int32_t pending_count = 0;;) {
        const regex_step *step = &matcher->pattern->steps[index];
        bool goes_on = matcher->visited[index] != matcher->round;
        matcher->visited[index] = matcher->round;
        if (goes_on && step->code == REGEX_TAKE) {
            state->waiting[state->waiting_count++] = (regex_thread){index, start};
            goes_on = false;
        } else if (goes_on && step->code == REGEX_FORK) {
            matcher->pending[pending_count++] = index + step->distance;
        } else if (goes_on && step->code == REGEX_ACCEPT) {
            state->start = start;
            state->end = state->at;
            goes_on = false;
        } else if (goes_on && step->code != REGEX_JUMP) {
            goes_on = assertion_holds(step->code, state->subject, state->at);
        }
        if (goes_on)
            index += step->code == REGEX_JUMP ? step->distance : 1;
        else if (pending_count > 0)
            index = matcher->pending[--pending_count];
        else
            return;
    }
}

static bool run(regex_matcher *matcher, sard_string subject, size_t from, bool is_anchored,
                sard_string *match) {
    search state = {.matcher = matcher,
                    .subject = subject,
                    .at = from,
                    .waiting = matcher->threads[0],
                    .start = SIZE_MAX};
    const char *end = subject.data + subject.length;
    matcher->round++;
    for (int side = 1;; side = !side) {
        bool may_start = state.start == SIZE_MAX && (!is_anchored || state.at == from);
        if (may_start)
            follow(&state, 0, state.at);
        if (state.at == subject.length || (state.waiting_count == 0 && !may_start))
            break;
        if ((++matcher->round % 1024 == 0 || state.waiting_count > 256) &&
            thread_pool_should_stop(matcher->pool))
            return false;
        uint32_t character = (unsigned char)subject.data[state.at];
        state.at += character < 128 ? 1 : utf8_decode(subject.data + state.at, end, &character);
        const regex_thread *threads = state.waiting;
        int32_t count = state.waiting_count;
        state.waiting = matcher->threads[side];
        state.waiting_count = 0;
        for (int32_t i = 0; i < count && threads[i].start <= state.start; i++)
            if (takes(matcher->pattern->steps[threads[i].step].set, character))
                follow(&state, threads[i].step + 1, threads[i].start);
    }
    if (state.start == SIZE_MAX)
        return false;
    *match = (sard_string){subject.data + state.start, state.end - state.start};
    return true;
}

/* Whether the expression is one set and a plus, as nearly every tokenizer's is. */
static bool is_plain_run(const regex *pattern) {
    const regex_step *steps = pattern->steps;
    return pattern->step_count == 3 && steps[0].code == REGEX_TAKE && steps[1].code == REGEX_FORK &&
           steps[1].distance == -1;
}

static const char *skip_while(const character_set *set, bool member, const char *at,
                              const char *end) {
    while (at < end) {
        uint32_t character = (unsigned char)*at;
        int length = character < 128 ? 1 : utf8_decode(at, end, &character);
        if (takes(set, character) != member)
            break;
        at += length;
    }
    return at;
}

bool regex_search(regex_matcher *matcher, sard_string subject, size_t from, sard_string *match) {
    if (subject.length == 0)
        subject.data = "";
    if (!is_plain_run(matcher->pattern))
        return run(matcher, subject, from, false, match);
    const character_set *set = matcher->pattern->steps[0].set;
    const char *end = subject.data + subject.length;
    match->data = skip_while(set, false, subject.data + from, end);
    match->length = (size_t)(skip_while(set, true, match->data, end) - match->data);
    return match->length > 0;
}

/* A state of the deterministic automaton. Its key is the kind of the last character, which is all
 * that the assertions need of the past, and then the steps that the character has led to. */
typedef struct regex_state {
    struct regex_state *next[128]; /* for each ASCII character; NULL until it is known */
    bool is_judged, accepts;       /* at the end of the text */
    int32_t step_count;
    int32_t key[];
} regex_state;

typedef enum character_kind {
    KIND_TEXT_START,
    KIND_NEWLINE,
    KIND_WORD,
    KIND_OTHER
} character_kind;

/* The state of the matcher's key. NULL when there is no room for another. */
static regex_state *state_of_key(regex_matcher *matcher, int32_t step_count) {
    size_t size = (size_t)(step_count + 1) * sizeof *matcher->key;
    regex_state *state = table_find(&matcher->states, matcher->key, size);
    if (state || (matcher->state_bytes += sizeof *state + size) > MOST_STATE_BYTES)
        return state;
    if (!(state = arena_allocate(matcher->states.memory, sizeof *state + size)))
        return NULL;
    state->step_count = step_count;
    memcpy(state->key, matcher->key, size);
    return table_put(&matcher->states, state->key, size, state) ? state : NULL;
}

/* Follows a state's steps at a place in the text, as far as they go without a character. */
static search follow_state(regex_matcher *matcher, const regex_state *from, sard_string subject,
                           size_t at) {
    search paths = {.matcher = matcher,
                    .subject = subject,
                    .at = at,
                    .waiting = matcher->threads[0],
                    .start = SIZE_MAX};
    matcher->round++;
    for (int32_t i = 1; i <= from->step_count; i++)
        follow(&paths, from->key[i], 0);
    return paths;
}

/* Takes the ASCII character at `at`. Returns NULL when there is no room for the state after it. */
static regex_state *find_next_state(regex_matcher *matcher, regex_state *from, sard_string subject,
                                    size_t at) {
    search paths = follow_state(matcher, from, subject, at);
    uint32_t character = (unsigned char)subject.data[at];
    matcher->key[0] = character == '\n'         ? KIND_NEWLINE
                      : is_word_at(subject, at) ? KIND_WORD
                                                : KIND_OTHER;
    int32_t count = 0;
    for (int32_t i = 0; i < paths.waiting_count; i++)
        if (takes(matcher->pattern->steps[paths.waiting[i].step].set, character))
            matcher->key[++count] = paths.waiting[i].step + 1;
    return from->next[character] = state_of_key(matcher, count);
}

/* Returns false, and leaves `*matches`, at a character beyond ASCII, when there is no room for a
 * state, or when the run must stop. */
static bool match_by_states(regex_matcher *matcher, sard_string subject, bool *matches) {
    if (!matcher->first_state) {
        matcher->key[0] = KIND_TEXT_START;
        matcher->key[1] = 0;
        matcher->first_state = state_of_key(matcher, 1);
    }
    regex_state *state = matcher->first_state;
    for (size_t at = 0; state && state->step_count > 0 && at < subject.length; at++) {
        unsigned char byte = (unsigned char)subject.data[at];
        regex_state *next = byte < 128 ? state->next[byte] : NULL;
        if (byte >= 128 ||
            ((!next || at % 65536 == 65535) && thread_pool_should_stop(matcher->pool)))
            return false;
        state = next ? next : find_next_state(matcher, state, subject, at);
    }
    if (!state)
        return false;
    if (!state->is_judged)
        state->accepts = follow_state(matcher, state, subject, subject.length).start != SIZE_MAX;
    state->is_judged = true;
    *matches = state->accepts;
    return true;
}

bool regex_matches_whole(regex_matcher *matcher, sard_string subject) {
    sard_string match;
    bool matches;
    if (subject.length == 0)
        subject.data = "";
    if (matcher->round + subject.length > ROUNDS_BEFORE_STATES &&
        matcher->state_bytes <= MOST_STATE_BYTES && match_by_states(matcher, subject, &matches))
        return matches;
    return run(matcher, subject, 0, true, &match) && match.length == subject.length;
}
