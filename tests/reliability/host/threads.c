/* threads MODEL OUTPUT ROUNDS: threads that share one model and its inputs, beside threads that
 * load, build and free their own, cancel runs, and replace the log. */
#include "host.h"

#include "base/memory.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    SHAPES = 3,
    MOST_THREADS = 10
};

typedef struct shared {
    const request *asked;
    int rounds;
    sard_model *model;
    sard_pool *pool;
    values feeds[SHAPES], expected[SHAPES];
    pthread_barrier_t start;
    atomic_int cancelled;
    _Atomic(sard_model *) abandoned;
} shared;

typedef struct role {
    shared *all;
    int number;
    sard_context *context;
    values results;
} role;

static void check_run(role *self, sard_context *context, int round) {
    sard_error error;
    int shape = (round / 2 + self->number) % SHAPES;
    require_ok(try_run(context, &self->all->feeds[shape], &self->results, &error));
    require(values_agree(&self->results, &self->all->expected[shape], 0), "the results are wrong");
}

static void share_the_model(role *self, int round) {
    sard_error error;
    char *json;
    require_ok(sard_context_set(self->context, "profile", round % 2 ? "1" : "0", &error));
    check_run(self, self->context, round);
    require_ok(sard_context_profile(self->context, &json, &error));
    sard_text_free(json);
}

static void share_the_pool(role *self, int round) {
    sard_error error;
    sard_context *context;
    char *json;
    require_ok(sard_pool_set(self->all->pool, "profile", round % 2 ? "1" : "0", &error));
    require_ok(sard_pool_take(self->all->pool, &context, &error));
    check_run(self, context, round);
    sard_pool_return(self->all->pool, context);
    require_ok(sard_pool_profile(self->all->pool, &json, &error));
    sard_text_free(json);
}

/* Another thread releases the model, perhaps while this one's context still runs it. */
static void load_a_model(role *self, int round) {
    sard_error error;
    const request *asked = self->all->asked;
    sard_model *own = load(asked, asked->words[round % 2]);
    sard_context *context = open_context(own);
    char *json;
    require_ok(sard_model_describe(own, &json, &error));
    sard_text_free(json);
    sard_model_release(atomic_exchange(&self->all->abandoned, own));
    check_run(self, context, round);
    sard_context_release(context);
}

/* Replaces the engine that others are opening and running. */
static void build_engine(const request *asked) {
    sard_error error;
    sard_options *options;
    require_ok(make_options(asked, &options, &error));
    require_ok(sard_build(&(sard_source){asked->words[0]}, options, asked->words[1], &error));
    sard_options_release(options);
}

static int count_down(void *polls_left) {
    return --*(int *)polls_left < 0;
}

/* Whether a run ends early depends on the machine. Either way the context must stay sound. */
static void stop_runs(role *self, int round) {
    sard_error error;
    int polls_left = round % 3;
    sard_context_set_cancel(self->context, count_down, &polls_left);
    require_ok(sard_context_set(self->context, "timeout", round % 4 == 1 ? "1e-4" : "0", &error));
    sard_status status =
        try_run(self->context, &self->all->feeds[SHAPES - 1], &self->results, &error);
    require(status == SARD_OK || status == SARD_CANCELLED || status == SARD_TIMEOUT, "%s",
            error.message);
    atomic_fetch_add_explicit(&self->all->cancelled, status != SARD_OK, memory_order_relaxed);
    sard_context_set_cancel(self->context, NULL, NULL);
    require_ok(sard_context_set(self->context, "timeout", "0", &error));
    check_run(self, self->context, round);
}

static void take_message(void *user, sard_log_level level, const char *message) {
    (void)level, (void)message;
    require(user, "the log function lost its user");
}

static void drop_message(void *user, sard_log_level level, const char *message) {
    (void)level, (void)message;
    require(!user, "the log function got another's user");
}

static void replace_log_and_engine(role *self, int round) {
    sard_set_log(drop_message, NULL, SARD_LOG_DEBUG);
    check_run(self, self->context, round);
    sard_set_log(take_message, self->all, SARD_LOG_DEBUG);
    build_engine(self->all->asked);
}

static void (*const parts[MOST_THREADS])(role *self, int round) = {
    share_the_model, share_the_model, share_the_model,        load_a_model,
    load_a_model,    stop_runs,       replace_log_and_engine, replace_log_and_engine,
    share_the_pool,  share_the_pool};

static void *play(void *argument) {
    role *self = argument;
    shared *all = self->all;
    self->context = open_context(all->model);
    self->results = make_results(all->model);
    pthread_barrier_wait(&all->start);
    for (int round = 0; round < all->rounds; round++)
        parts[self->number](self, round);
    sard_context_release(self->context);
    values_release(&self->results);
    return NULL;
}

void race_threads(const request *asked) {
    shared all = {asked, atoi(asked->words[2]), load(asked, asked->words[0])};
    /* One thread gives the expected results, so that the others race to start the pool. */
    sard_model *alone =
        load(&(request){.settings = (char *[]){"threads", "1", NULL}}, *asked->words);
    static const int64_t sizes[SHAPES][2] = {{1, 3}, {2, 9}, {5, 48}};
    for (int i = 0; i < SHAPES; i++) {
        all.feeds[i] = make_feeds(alone, sizes[i][0], sizes[i][1]);
        all.expected[i] = answer(alone, &all.feeds[i]);
    }
    sard_model_release(alone);
    build_engine(asked);
    sard_error error;
    require_ok(sard_pool_create(all.model, &all.pool, &error));

    pthread_t threads[MOST_THREADS];
    role roles[MOST_THREADS];
    pthread_barrier_init(&all.start, NULL, MOST_THREADS + 1);
    for (int i = 0; i < MOST_THREADS; i++) {
        roles[i] = (role){&all, i};
        require(pthread_create(&threads[i], NULL, play, &roles[i]) == 0, "no thread");
    }
    pthread_barrier_wait(&all.start);
    sard_model_release(all.model); /* the contexts and the pool still hold it */
    for (int i = 0; i < MOST_THREADS; i++)
        pthread_join(threads[i], NULL);

    sard_pool_release(all.pool);
    sard_model_release(all.abandoned);
    for (int i = 0; i < SHAPES; i++) {
        values_release(&all.feeds[i]);
        values_release(&all.expected[i]);
    }
    require(memory_live_blocks() == 0, "%zu blocks leak", memory_live_blocks());
    printf("{\"cancelled\": %d}\n", all.cancelled);
}
