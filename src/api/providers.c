#include "api/providers.h"

#include "base/log.h"
#include "base/text.h"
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

sard_status providers_open_device(const sard_options *options, const device **result,
                                  sard_error *error) {
    const gpu_device *gpu = NULL;
    if (options->provider != PROVIDER_CPU)
        TRY(open_gpu(options->provider, options->device, true, &gpu, error));
    *result = gpu ? &gpu->base : NULL;
    return SARD_OK;
}

static sard_status use_gpu(provider_choice choice, const sard_options *options, sard_model *model,
                           sard_error *error) {
    const gpu_device *gpu;
    TRY(open_gpu(choice, options->device, options->provider == choice, &gpu, error));
#ifdef HAVE_GPU
    if (options->provider == PROVIDER_AUTO)
        TRY(gpu_check(gpu, options->excluded_tactics, error));
    TRY(gpu_provider_open(gpu, &model->accelerator, error));
#endif
    model->providers[0] = &model->accelerator;
    log_message(SARD_LOG_INFO, "running on %s device %d: %s", gpu->base.provider_name,
                gpu->base.number, gpu->description);
    return SARD_OK;
}

/* Where a GPU is there but fails, the user hears of it. A wrong device number is an error. */
static sard_status use_best_gpu(const sard_options *options, sard_model *model, sard_error *error) {
    const provider_choice choices[] = {PROVIDER_CUDA, PROVIDER_OPENCL};
    for (size_t i = 0; i < COUNT_OF(choices) && !model->providers[0]; i++) {
        const gpu_device *first;
        sard_error reason;
        const char *name = choices[i] == PROVIDER_CUDA ? "cuda" : "opencl";
        if (open_gpu(choices[i], 0, false, &first, &reason) != SARD_OK)
            log_message(SARD_LOG_DEBUG, "not using %s: %s", name, reason.message);
        else if (options->device != 0)
            TRY(use_gpu(choices[i], options, model, error));
        else if (use_gpu(choices[i], options, model, &reason) != SARD_OK)
            log_message(SARD_LOG_WARNING, "not using %s: %s", name, reason.message);
    }
    return SARD_OK;
}

sard_status providers_choose(const sard_options *options, sard_model *model, sard_error *error) {
    bool names_gpu = options->provider == PROVIDER_CUDA || options->provider == PROVIDER_OPENCL;
    if (names_gpu)
        TRY(use_gpu(options->provider, options, model, error));
    else if (options->provider == PROVIDER_AUTO)
        TRY(use_best_gpu(options, model, error));
    if (!model->providers[0] && options->device != 0)
        return fail(error, SARD_PROVIDER_ERROR, "there is no CPU device %d; the CPU is device 0%s",
                    options->device,
                    options->provider == PROVIDER_AUTO ? ", and no GPU works here" : "");
    return cpu_provider_open(&model->providers[model->providers[0] != NULL], error);
}

static void write_provider(text *out, const char *name, bool is_available,
                           const char *description) {
    text_json_next(out, NULL);
    text_format(out, "{\"name\":\"%s\",\"available\":%s", name, is_available ? "true" : "false");
    text_json_field(out, "description", description);
    text_format(out, "}");
}

static void write_gpu(text *out, const char *name, provider_choice choice) {
    const gpu_device *gpu;
    sard_error reason;
    bool works = open_gpu(choice, 0, false, &gpu, &reason) == SARD_OK;
    write_provider(out, name, works, works ? gpu->description : reason.message);
}

sard_status sard_providers(char **json, sard_error *error) {
    REQUIRE(json);
    text out = {0};
    text_format(&out, "[");
    write_gpu(&out, "cuda", PROVIDER_CUDA);
    write_gpu(&out, "opencl", PROVIDER_OPENCL);
    const provider *cpu;
    sard_error line;
    bool works = cpu_provider_open(&cpu, &line) == SARD_OK;
    if (works)
        error_write(&line, "%s kernels, %d threads", cpu_isa_name(cpu),
                    run_settings_threads(&(run_settings){0}));
    write_provider(&out, "cpu", works, line.message);
    text_format(&out, "]");
    return text_finish(&out, json, error);
}
