// Describes and runs a model of one input through ONNX Runtime's C++ header, in each of three ways.
#include <onnxruntime_cxx_api.h>

#include <cstdio>
#include <future>
#include <numeric>

static void print_scores(const Ort::Value &scores) {
    for (size_t i = 0; i < scores.GetTensorTypeAndShapeInfo().GetElementCount(); i++)
        std::printf("%.9g ", scores.GetTensorData<float>()[i]);
    std::printf("\n");
}

int main(int, char **arguments) {
    Ort::Env env(ORT_LOGGING_LEVEL_FATAL, "classify");
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(2).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
    Ort::Session session(env, arguments[1], options);
    Ort::AllocatorWithDefaultOptions allocator;
    auto input = session.GetInputNameAllocated(0, allocator);
    auto output = session.GetOutputNameAllocated(0, allocator);
    const char *input_name = input.get(), *output_name = output.get();
    auto shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
    std::printf("%s\n%s %s %s %zu\n", Ort::GetBuildInfoString().c_str(), input_name, output_name,
                session.GetModelMetadata().GetProducerNameAllocated(allocator).get(), shape.size());

    shape[0] = 2;
    std::vector<float> pixels(std::accumulate(shape.begin(), shape.end(), 1, std::multiplies()));
    for (size_t i = 0; i < pixels.size(); i++)
        pixels[i] = static_cast<float>(i % 7) / 7;
    auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    auto x =
        Ort::Value::CreateTensor(cpu, pixels.data(), pixels.size(), shape.data(), shape.size());
    Ort::RunOptions run;
    try {
        session.Run(run, &output_name, &x, 1, &output_name, 1);
    } catch (const Ort::Exception &failure) {
        std::printf("a wrong name gives code %d\n", failure.GetOrtErrorCode());
    }
    print_scores(session.Run(run, &input_name, &x, 1, &output_name, 1)[0]);

    Ort::IoBinding binding(session);
    binding.BindInput(input_name, x);
    binding.BindOutput(output_name, cpu);
    session.Run(run, binding);
    print_scores(binding.GetOutputValues()[0]);

    Ort::Value later{nullptr};
    std::promise<bool> succeeded;
    auto finish = [](void *promise, OrtValue **, size_t, OrtStatusPtr status) {
        static_cast<std::promise<bool> *>(promise)->set_value(Ort::Status(status).IsOK());
    };
    session.RunAsync(run, &input_name, &x, 1, &output_name, &later, 1, finish, &succeeded);
    if (!succeeded.get_future().get())
        return 1;
    print_scores(later);
}
