#include "fuzzer.h"
#include "onnxruntime/api.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    OrtLoraAdapter *adapter = NULL;
    OrtStatus *status = CreateLoraAdapterFromArray(data, size, NULL, &adapter);
    EXPECT(status ? !adapter && *GetErrorMessage(status) : adapter != NULL);
    ReleaseStatus(status);
    ReleaseLoraAdapter(adapter);
    return 0;
}
