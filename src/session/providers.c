#include "session/providers.h"

#include "base/log.h"
#include "cpu/cpu.h"
#include "gpu/gpu.h"
#include "session/gpu_check.h"

/* Only a provider that is named may be an OpenCL device that is no GPU. */
static sard_status open_gpu(provider_choice choice, int number, bool is_named,
                            const gpu_device **result, sard_error *error) {
#ifdef HAVE_GPU
    return choice == PROVIDER_CUDA ? cuda_open(number, result, error)
                                   : opencl_open(number, is_named, result, error);
#else
    (void)choice, (void)number, (void)is_named, (void)result;
    return fail(error, SARD_PROVIDER_ERROR,
                "this build of Sard has no GPU providers; build it with SARD_GPU on");
#endif
}

sard_status providers_open_device(provider_choice choice, int number, const device **result,
                                  sard_error *error) {
    const gpu_device *gpu = NULL;
    if (choice != PROVIDER_CPU)
        TRY(open_gpu(choice, number, true, &gpu, error));
    *result = gpu ? &gpu->base : NULL;
    return SARD_OK;
}

bool provider_is_available(provider_choice choice, sard_error *description) {
    const provider *cpu;
    const gpu_device *gpu;
    if (choice == PROVIDER_CPU) {
        if (cpu_provider_open(&cpu, description) != SARD_OK)
            return false;
        error_write(description, "%s kernels, %d threads", cpu_isa_name(cpu),
                    run_settings_threads(&(run_settings){0}));
    } else {
        if (open_gpu(choice, 0, false, &gpu, description) != SARD_OK)
            return false;
        error_write(description, "%s", gpu->description);
    }
    return true;
}

void provider_describe_libraries(provider_choice choice, sard_error *description) {
#ifdef HAVE_GPU
    if (choice == PROVIDER_CUDA)
        cuda_describe_libraries(description);
#else
    (void)choice, (void)description;
#endif
}

typedef struct search {
    const sard_options *options;
    sard_model *model;
    provider_loader *load;
    void *user;
    const provider *cpu;
    unsigned tried;    /* a bit for each provider_choice that was named and failed */
    sard_error reason; /* of the latest failure */
} search;

static sard_status use_cpu(search *state) {
    state->model->providers[0] = state->cpu;
    state->model->providers[1] = NULL;
    return state->load(state->model, state->user, &state->reason);
}

static sard_status use_gpu(search *state, provider_choice choice, int number, bool is_named) {
    const sard_options *options = state->options;
    sard_model *model = state->model;
    sard_error *error = &state->reason;
    const gpu_device *gpu;
    TRY(open_gpu(choice, number, is_named, &gpu, error));
    if (choice == PROVIDER_CUDA && options->cuda_refusal)
        return fail(error, SARD_UNSUPPORTED, "%s", options->cuda_refusal);
#ifdef HAVE_GPU
    if (!is_named)
        TRY(gpu_check(gpu, options->excluded_tactics, error));
    TRY(gpu_provider_open(gpu, &model->accelerator, error));
#endif
    model->providers[0] = &model->accelerator;
    model->providers[1] = state->cpu;
    /* In a list, the stream is meant for CUDA. */
    bool takes_stream = choice == PROVIDER_CUDA || options->providers.count < 2;
    model->run.borrowed_stream = takes_stream ? options->run.borrowed_stream : NULL;
    TRY(state->load(model, state->user, error));
    log_message(SARD_LOG_INFO, "running on %s device %d: %s", gpu->base.provider_name,
                gpu->base.number, gpu->description);
    return SARD_OK;
}

/* Any other failure is the model's or the caller's, and would be the same on the next provider. */
static bool is_gpu_failure(sard_status status) {
    return status == SARD_PROVIDER_ERROR || status == SARD_OUT_OF_MEMORY;
}

/* Whether the provider is there, but not the device. `auto` never covers up that mistake. */
static bool is_wrong_number(provider_choice choice, int number, bool is_named) {
    const gpu_device *gpu;
    return number != 0 && open_gpu(choice, number, is_named, &gpu, NULL) != SARD_OK &&
           open_gpu(choice, 0, is_named, &gpu, NULL) == SARD_OK;
}

/* Where a GPU is there but fails, the user hears of it. */
static sard_status use_best(search *state) {
    int number = state->options->device;
    for (provider_choice choice = PROVIDER_CUDA; choice <= PROVIDER_OPENCL; choice++) {
        const gpu_device *gpu;
        if (state->tried & 1U << choice)
            continue;
        sard_status status = open_gpu(choice, number, false, &gpu, &state->reason);
        bool is_there = status == SARD_OK;
        if (is_there)
            status = use_gpu(state, choice, number, false);
        if (is_there ? !is_gpu_failure(status) || number != 0
                     : is_wrong_number(choice, number, false))
            return status;
        log_message(is_there ? SARD_LOG_WARNING : SARD_LOG_DEBUG, "not using %s: %s",
                    provider_names[choice], state->reason.message);
    }
    if (number != 0 && !state->tried)
        return fail(&state->reason, SARD_PROVIDER_ERROR,
                    "there is no CPU device %d; the CPU is device 0, and no GPU works here",
                    number);
    return use_cpu(state);
}

static sard_status follow_list(search *state) {
    const sard_options *options = state->options;
    const provider_entry *entry = options->providers.entries,
                         *end = entry + options->providers.count;
    for (; entry < end && entry->kind != PROVIDER_AUTO; entry++) {
        int number = entry->device < 0 ? options->device : entry->device;
        if (entry->kind == PROVIDER_CPU && number != 0 && options->providers.count == 1)
            return fail(&state->reason, SARD_PROVIDER_ERROR,
                        "there is no CPU device %d; the CPU is device 0", number);
        if (entry->kind == PROVIDER_CPU)
            return use_cpu(state);
        sard_status status = use_gpu(state, entry->kind, number, true);
        if (!is_gpu_failure(status) || entry + 1 == end ||
            (entry[1].kind == PROVIDER_AUTO && is_wrong_number(entry->kind, number, true)))
            return status;
        state->tried |= 1U << entry->kind;
        const char *name = provider_names[entry->kind];
        if (options->on_fallback)
            options->on_fallback(options->fallback_user, name, state->reason.message);
        else
            log_message(SARD_LOG_WARNING, "not using %s: %s", name, state->reason.message);
    }
    return use_best(state);
}

sard_status providers_choose(const sard_options *options, sard_model *model, provider_loader *load,
                             void *user, sard_error *error) {
    search state = {.options = options, .model = model, .load = load, .user = user};
    TRY(cpu_provider_open(&state.cpu, error));
    sard_status status = follow_list(&state);
    if (status != SARD_OK && error)
        *error = state.reason;
    return status;
}
