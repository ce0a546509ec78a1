#include <cstdint>
#include <exception>

namespace {
struct complaint : std::exception {
    const char *what() const noexcept override {
        return std::uncaught_exceptions() > 1 ? "an earlier one is in flight" : "it has thrown";
    }
};
} // namespace

extern "C" void throw_something(int64_t kind) {
    if (kind == 0)
        throw complaint();
    if (kind == 1)
        std::rethrow_exception(std::make_exception_ptr(complaint()));
    throw 7;
}
