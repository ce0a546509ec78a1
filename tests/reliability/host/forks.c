/* fork MODEL COUNT: children that are forked while other threads are inside the library. */
#include "host.h"

#include "base/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

/* Only ends a child that hangs. */
#define PATIENCE_SECONDS 200

typedef struct parent {
    const request *asked;
    sard_model *model;
    sard_pool *pool;
    values feeds, expected;
    atomic_bool is_done;
} parent;

static void check_model(const parent *self, sard_model *model) {
    values results = answer(model, &self->feeds);
    require(values_agree(&results, &self->expected, 0), "the results are wrong");
    values_release(&results);
}

/* Two contexts at once leave one for the sweeper. */
static void check_pool(const parent *self) {
    sard_error error;
    sard_context *contexts[2];
    values results = make_results(self->model);
    for (int i = 0; i < 2; i++) {
        require_ok(sard_pool_take(self->pool, &contexts[i], &error));
        require_ok(try_run(contexts[i], &self->feeds, &results, &error));
        require(values_agree(&results, &self->expected, 0), "the pool's results are wrong");
    }
    for (int i = 0; i < 2; i++)
        sard_pool_return(self->pool, contexts[i]);
    values_release(&results);
}

static void await_child(pid_t child) {
    int outcome = -1;
    require(child > 0 && waitpid(child, &outcome, 0) == child && outcome == 0,
            "the child ended with %#x", (unsigned)outcome);
}

static void drop_message(void *user, sard_log_level level, const char *message) {
    (void)user, (void)level, (void)message;
}

static void *keep_running(void *argument) {
    for (parent *self = argument; !self->is_done;)
        check_model(self, self->model);
    return NULL;
}

static void *keep_using_the_pool(void *argument) {
    for (parent *self = argument; !self->is_done;)
        check_pool(self);
    return NULL;
}

static void *keep_loading(void *argument) {
    for (parent *self = argument; !self->is_done;)
        sard_model_release(load(self->asked, self->asked->words[0]));
    return NULL;
}

static void *keep_setting_the_log(void *argument) {
    for (parent *self = argument; !self->is_done;)
        sard_set_log(drop_message, NULL, SARD_LOG_DEBUG);
    return NULL;
}

static _Noreturn void live_as_a_child(parent *self, sard_context *inherited) {
    sard_error error;
    alarm(PATIENCE_SECONDS);
    values results = make_results(self->model);
    require_ok(try_run(inherited, &self->feeds, &results, &error));
    require(values_agree(&results, &self->expected, 0), "the child's results are wrong");
    require(count_entries("/proc/self/task") > 1, "the child has no pool");
    size_t blocks = memory_live_blocks();
    sard_model *own = load(self->asked, self->asked->words[0]);
    sard_set_log(NULL, NULL, SARD_LOG_DEBUG);
    check_model(self, own);
    sard_model_release(own);
    require(memory_live_blocks() == blocks, "the child leaks");
    check_pool(self);
    sard_pool_release(self->pool);
    sard_context_release(inherited);
    sard_model_release(self->model);
    _exit(0);
}

void fork_while_busy(const request *asked) {
    parent self = {asked, load(asked, asked->words[0])};
    self.feeds = make_feeds(self.model, 4, 32);
    self.expected = answer(self.model, &self.feeds);
    sard_error error;
    require_ok(sard_pool_create(self.model, &self.pool, &error));
    sard_context *idle = open_context(self.model);
    sard_set_log(drop_message, NULL, SARD_LOG_DEBUG);
    void *(*const parts[])(void *) = {keep_running, keep_using_the_pool, keep_loading,
                                      keep_setting_the_log};
    pthread_t threads[COUNT_OF(parts)];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        require(pthread_create(&threads[i], NULL, parts[i], &self) == 0, "no thread");
    int count = atoi(asked->words[1]);
    for (int i = 0; i < count; i++) {
        pid_t child = fork();
        if (child == 0)
            live_as_a_child(&self, idle);
        await_child(child);
    }
    self.is_done = true;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        pthread_join(threads[i], NULL);
    printf("{\"children\": %d}\n", count);
}
