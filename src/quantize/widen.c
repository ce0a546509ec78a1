#include "quantize/widen.h"

#include "base/log.h"
#include "quantize/trial.h"

#include <math.h>
#include <stdlib.h>

#define MOST_ROUNDS 6
#define MOST_GROUPS 12

/* A group with less than this share of the error is not worth another trial. */
#define SMALL_SHARE 0.2

/* The estimates are rough, so each round aims at this share of the bound. */
#define AIM 0.85

typedef struct group {
    int begin, end; /* in `order` */
    double error;
} group;

typedef struct search {
    layer_list *list;
    trials tests;
    bool has_logits, is_convolutional;
    double bound; /* as trial_measure gives it */
    /* What may still be given up: weights that become float32, and calibrated convolutions. */
    int64_t spare_weights, spare_convolutions;
    layer **order; /* the layers that are not float32 */
    int count;
    width *first_widths; /* by layer */
    sard_error *error;
} search;

static bool has_fixed_ranges(const search *s, const layer *own) {
    return s->list->wanted == PRECISION_INT8 && own->is_convolution && own->width == WIDTH_LOWEST;
}

static void set_limits(search *s) {
    int convolutions = 0;
    for (int i = 0; i < s->list->count; i++) {
        convolutions += has_fixed_ranges(s, &s->list->layers[i]);
        s->spare_weights += s->list->layers[i].count;
    }
    s->spare_weights /= 4;
    s->is_convolutional = 2 * convolutions > s->list->count;
    s->spare_convolutions = s->is_convolutional ? divide_up(convolutions, 4) : convolutions;
    bool is_int4 = s->list->wanted == PRECISION_INT4;
    double relative = is_int4 ? 0.2 : s->is_convolutional ? 0.15 : 0.07;
    s->bound = !s->has_logits ? relative * relative : is_int4 ? 0.1 : 0.006;
}

static int compare_numbers(double a, double b) {
    return (a > b) - (a < b);
}

/* Layers of one shape tend to have one job, and so are alike in their sensitivity. */
static int compare_shapes(const layer *a, const layer *b) {
    return a->count != b->count ? compare_numbers((double)a->count, (double)b->count)
                                : compare_numbers((double)a->weights->facts.shape[a->axes.channel],
                                                  (double)b->weights->facts.shape[b->axes.channel]);
}

static int by_shape(const void *left, const void *right) {
    const layer *a = *(layer *const *)left, *b = *(layer *const *)right;
    int order = compare_shapes(a, b);
    return order ? order : (a > b) - (a < b);
}

static int by_gain(const void *left, const void *right) {
    const layer *a = *(layer *const *)left, *b = *(layer *const *)right;
    int order = compare_numbers(b->error / (double)b->count, a->error / (double)a->count);
    return order ? order : (a > b) - (a < b);
}

static void sort_layers(search *s, int (*compare)(const void *, const void *)) {
    s->count = 0;
    for (layer *own = s->list->layers; own < s->list->layers + s->list->count; own++)
        if (own->leader == own && own->width != WIDTH_FLOAT32)
            s->order[s->count++] = own;
    qsort((void *)s->order, (size_t)s->count, sizeof(layer *), compare);
}

/* Cuts between two shapes if that is near the middle. */
static int find_cut(const search *s, const group *whole) {
    int middle = (whole->begin + whole->end) / 2;
    for (int distance = 0; distance < (whole->end - whole->begin) / 4; distance++)
        for (int cut = middle - distance; cut <= middle + distance; cut += 2 * distance + !distance)
            if (compare_shapes(s->order[cut - 1], s->order[cut]) != 0)
                return cut;
    return middle;
}

static sard_status measure_group(search *s, group *part) {
    for (int i = 0; i < s->count; i++)
        s->order[i]->is_left_out = i < part->begin || i >= part->end;
    sard_status status = trial_measure(&s->tests, s->list, &part->error, s->error);
    part->error = fmax(part->error, 0);
    for (int i = 0; i < s->count; i++)
        s->order[i]->is_left_out = false;
    return status;
}

/* Estimates each layer's share of the total. */
static sard_status apportion(search *s, double total) {
    sort_layers(s, by_shape);
    group groups[MOST_GROUPS] = {{.end = s->count, .error = total}};
    int count = 1;
    for (; count < MOST_GROUPS; count++) {
        group *worst = NULL;
        for (group *g = groups; g < groups + count; g++)
            if (g->end - g->begin > 1 && g->error > (worst ? worst->error : SMALL_SHARE * total))
                worst = g;
        if (!worst)
            break;
        group *first = &groups[count];
        *first = (group){.begin = worst->begin, .end = find_cut(s, worst)};
        TRY(measure_group(s, first));
        worst->begin = first->end;
        worst->error = fmax(worst->error - first->error, 0);
    }
    for (const group *g = groups; g < groups + count; g++)
        for (int i = g->begin; i < g->end; i++)
            s->order[i]->error = g->error / (g->end - g->begin);
    return SARD_OK;
}

static bool widen(search *s, layer *own) {
    width next = layer_next_width(own);
    if ((next == WIDTH_FLOAT32 && s->spare_weights <= 0) ||
        (has_fixed_ranges(s, own) && s->spare_convolutions <= 0))
        return false;
    s->spare_weights -= next == WIDTH_FLOAT32 ? own->count : 0;
    s->spare_convolutions -= has_fixed_ranges(s, own);
    own->width = next;
    own->error = 0;
    return true;
}

/* Returns whether any layer was widened. */
static bool widen_worst(search *s, double total) {
    sort_layers(s, by_gain);
    double estimated = 0, left = total;
    for (int i = 0; i < s->count; i++)
        estimated += s->order[i]->error;
    for (int i = 0; i < s->count && left > AIM * s->bound && s->order[i]->error > 0; i++) {
        double share = s->order[i]->error / estimated * total;
        left -= widen(s, s->order[i]) ? share : 0;
    }
    return left < total;
}

static bool has_estimates(const search *s) {
    for (int i = 0; i < s->count; i++)
        if (s->order[i]->error > 0)
            return true;
    return false;
}

static void log_result(const search *s, double total) {
    static const char *const names[] = {[WIDTH_INT8] = "gets 8 bits",
                                        [WIDTH_WEIGHT_ONLY] = "gets 8 bits and a float32 input",
                                        [WIDTH_FLOAT32] = "stays float32"};
    for (int i = 0; i < s->list->count; i++) {
        const layer *own = &s->list->layers[i];
        if (own->width != s->first_widths[i])
            log_message(SARD_LOG_INFO, "'%s' %s: the outputs are sensitive to it",
                        own->weights->name,
                        own->width == WIDTH_INT8 && s->list->wanted == PRECISION_INT8
                            ? "gets no fixed range"
                            : names[own->width]);
    }
    if (total < 0) {
        log_message(SARD_LOG_WARNING, "the layers were not checked, because no float32 output kept "
                                      "its size and had values to compare");
        return;
    }
    log_message(total > s->bound ? SARD_LOG_WARNING : SARD_LOG_INFO,
                "on %s, the %s is %.2g, which is %s the bound of %g",
                s->tests.job->are_samples_invented ? "invented inputs" : "the samples",
                s->has_logits ? "logits' KL divergence" : "outputs' relative error",
                s->has_logits ? total : sqrt(total), total > s->bound ? "above" : "within",
                s->has_logits ? s->bound : sqrt(s->bound));
}

/* Other inputs overstep a transformer's ranges more often than its samples show, and blocks are
 * nearly as fast. So its matmuls keep fixed ranges only if the error is far below the bound. */
static bool drop_fixed_ranges(search *s, double total) {
    if (s->list->wanted != PRECISION_INT8 || s->is_convolutional || total <= s->bound / 4)
        return false;
    bool has_dropped = false;
    for (int i = 0; i < s->list->count; i++) {
        layer *own = &s->list->layers[i];
        if (own->is_matmul && own->width == WIDTH_LOWEST) {
            own->width = s->first_widths[i] = WIDTH_INT8;
            has_dropped = true;
        }
    }
    return has_dropped;
}

static sard_status run_search(search *s) {
    double first, total;
    TRY(trials_start(&s->tests, s->error));
    TRY(trial_measure(&s->tests, s->list, &first, s->error));
    if (drop_fixed_ranges(s, first))
        TRY(trial_measure(&s->tests, s->list, &first, s->error));
    total = first;
    for (int round = 0; round < MOST_ROUNDS && total > s->bound; round++) {
        /* After a near miss, the last estimates still serve. */
        if (total > 1.5 * s->bound || !has_estimates(s))
            TRY(apportion(s, total));
        if (!widen_worst(s, total))
            break;
        TRY(trial_measure(&s->tests, s->list, &total, s->error));
    }
    /* An output that any rounding upsets, such as a sorted list, is no reason for a larger file. */
    if (total > s->bound && total > first / 2) {
        for (int i = 0; i < s->list->count; i++)
            s->list->layers[i].width = s->first_widths[i];
        total = first;
    }
    log_result(s, total);
    return SARD_OK;
}

sard_status widen_layers(layer_list *list, const conversion *job, sard_error *error) {
    search s = {.list = list,
                .tests.job = job,
                .has_logits = job->logits >= 0,
                .order = (layer **)arena_array(&list->memory, (size_t)list->count, sizeof(layer *)),
                .first_widths = arena_array(&list->memory, (size_t)list->count, sizeof(width)),
                .error = error};
    if (!s.order || !s.first_widths)
        return fail_memory(error);
    for (int i = 0; i < list->count; i++)
        s.first_widths[i] = list->layers[i].width;
    set_limits(&s);
    sard_status status = run_search(&s);
    trials_destroy(&s.tests);
    return status;
}
