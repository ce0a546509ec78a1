// Streams that put their work off, events, and captures.
#include "stand_in.h"

#include <deque>
#include <memory>
#include <set>
#include <unistd.h>
#include <vector>

struct CUstream_st {
    CUcontext context;
    bool follows_default;
    std::deque<work> queue;
    CUgraph capture = nullptr;
};

struct CUevent_st {
    struct moment {
        CUstream stream;
        long long time = -1; // until the stream gets here
    };
    bool keeps_time;
    std::shared_ptr<moment> recorded;
};

namespace {

auto &streams = *new std::set<CUstream>;
thread_local CUstream capturing;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
CUstream capturing_globally;
long long clock_microseconds;

CUstream create(bool follows_default) {
    return *streams.insert(new CUstream_st{current_context(), follows_default}).first;
}

CUstream default_stream(CUcontext context = current_context()) {
    static CUstream by_device[2];
    CUstream &stream = by_device[context->device];
    return stream ? stream : stream = *streams.insert(new CUstream_st{context, false}).first;
}

// Notes a violation if it returns nullptr.
CUstream resolve(CUstream stream) {
    if (!stream || stream == CU_STREAM_LEGACY)
        return default_stream();
    if (streams.count(stream) && stream->context == current_context())
        return stream;
    violation(CUDA_ERROR_INVALID_HANDLE, "a stream that is destroyed, or of another context");
    return nullptr;
}

// Runs only as much of the stream's work as is needed.
CUresult drain(
    CUstream stream, const std::function<bool()> &is_enough = [] { return false; }) {
    if (stream->capture) {
        stream->capture->is_spoilt = true;
        return violation(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a wait for a capturing stream");
    }
    if (stream->follows_default)
        drain(default_stream(stream->context));
    CUresult &fault = stream->context->fault;
    cuCtxPushCurrent(stream->context);
    for (; !stream->queue.empty() && !is_enough(); stream->queue.pop_front())
        if (CUresult result = stream->queue.front()(); fault == CUDA_SUCCESS)
            fault = result;
    CUcontext left;
    cuCtxPopCurrent(&left);
    return fault;
}

} // namespace

void spend(const std::string &kind) {
    variable("ran:" + kind)++;
    clock_microseconds += variable("cost:" + kind);
    if (long long delay = variable("delay:" + kind))
        usleep(useconds_t(delay));
}

work counted(const std::string &kind, work task) {
    return [=] {
        spend(kind);
        clock_microseconds++;
        return task();
    };
}

CUresult enqueue(CUstream stream, const std::string &kind, work task) {
    if (!(stream = resolve(stream)))
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture)
        return violation(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a capture of: " + kind);
    stream->queue.push_back(counted(kind, task));
    return CUDA_SUCCESS;
}

CUresult enqueue_node(CUstream stream, const CUgraphNode_st &node) {
    if (!(stream = resolve(stream)))
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture)
        stream->capture->nodes.push_back(std::make_unique<CUgraphNode_st>(node));
    else
        stream->queue.push_back(node.to_work());
    return CUDA_SUCCESS;
}

bool spoil_capture() {
    bool obeys_others = thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    CUstream spoilt = capturing ? capturing : obeys_others ? capturing_globally : nullptr;
    if (spoilt)
        spoilt->capture->is_spoilt = true;
    return spoilt;
}

extern "C" {

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER(CONTEXT);
    *stream = create(!(flags & CU_STREAM_NON_BLOCKING));
    variable("live:streams")++;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    ENTER(CONTEXT, false);
    if (!stream || resolve(stream) != stream)
        return violation(CUDA_ERROR_INVALID_HANDLE, "cuStreamDestroy of a wrong stream");
    drain(stream);
    streams.erase(stream);
    variable("live:streams")--;
    delete stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    ENTER(CONTEXT);
    if (stream && stream != CU_STREAM_LEGACY && !streams.count(stream))
        return CUDA_ERROR_INVALID_HANDLE;
    *context = streams.count(stream) ? stream->context : current_context();
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    ENTER(CONTEXT);
    if (stream && stream != CU_STREAM_LEGACY && !streams.count(stream))
        return CUDA_ERROR_INVALID_HANDLE;
    bool is_capturing = streams.count(stream) && stream->capture;
    *status = is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    // A wait that fails has still outlasted the work.
    entry call(__func__, NO_CAPTURE);
    CUresult result =
        current_context() && (stream = resolve(stream)) ? drain(stream) : CUDA_ERROR_INVALID_HANDLE;
    return call.result != CUDA_SUCCESS ? call.result : result;
}

CUresult cuCtxSynchronize() {
    ENTER(NO_CAPTURE);
    CUresult result = CUDA_SUCCESS;
    for (CUstream stream : streams)
        if (stream->context == current_context() && result == CUDA_SUCCESS)
            result = drain(stream);
    return result;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER(CONTEXT);
    *event = new CUevent_st{!(flags & CU_EVENT_DISABLE_TIMING)};
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    ENTER(CONTEXT, false);
    delete event;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER(CONTEXT);
    auto moment = event->recorded = std::make_shared<CUevent_st::moment>();
    moment->stream = resolve(stream);
    return enqueue(stream, "event", [=] {
        moment->time = clock_microseconds;
        return CUDA_SUCCESS;
    });
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER(NO_CAPTURE);
    auto moment = event->recorded;
    if (!moment || moment->time >= 0)
        return CUDA_SUCCESS;
    return drain(moment->stream, [&] { return moment->time >= 0; });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    ENTER(CONTEXT);
    return enqueue(stream, "wait", [moment = event->recorded] {
        auto has_come = [&] { return !moment || moment->time >= 0; };
        return has_come() ? CUDA_SUCCESS : drain(moment->stream, has_come);
    });
}

// The first version, which every driver has.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    ENTER(CONTEXT);
    for (CUevent event : {start, end})
        if (!event->keeps_time || !event->recorded || event->recorded->time < 0)
            return violation(CUDA_ERROR_NOT_READY, "an event that has no time");
    *milliseconds = float(end->recorded->time - start->recorded->time) / 1000;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    ENTER(NO_CAPTURE);
    if (!(stream = resolve(stream)) || stream == default_stream() || stream->capture)
        return violation(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this stream cannot capture");
    if (stream->follows_default || mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
        violation(CUDA_SUCCESS, "a capture that would make other threads' calls fail");
    if (mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
        capturing_globally = stream;
    stream->capture = new CUgraph_st;
    capturing = stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    entry call(__func__, CONTEXT);
    *graph = nullptr;
    if (!stream || stream != capturing)
        return violation(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "an end without a beginning");
    std::unique_ptr<CUgraph_st> captured(stream->capture);
    stream->capture = nullptr;
    capturing = nullptr;
    capturing_globally = stream == capturing_globally ? nullptr : capturing_globally;
    if (call.result != CUDA_SUCCESS || captured->is_spoilt)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    *graph = captured.release();
    variable("live:graphs")++;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    ENTER(INITIALIZED, false);
    std::swap(*mode, thread_mode);
    return CUDA_SUCCESS;
}
}
