/* CUDA graphs. base/device.h and gpu/driver.h describe the functions that have no comment here. */
#ifndef GPU_CUDA_GRAPH_H
#define GPU_CUDA_GRAPH_H

#include "gpu/cuda/cuda_device.h"
#include "gpu/tactics/tactic.h"

sard_status cuda_begin_graph(stream *queue, sard_error *error);
sard_status cuda_end_graph(stream *queue, cuda_graph **result, sard_error *error);
sard_status cuda_replay(stream *queue, cuda_graph *graph, sard_error *error);
void cuda_destroy_graph(const device *owner, cuda_graph *graph);
sard_status cuda_add_library_work(stream *queue, const gpu_tactic *tactic, const gpu_matmul *work,
                                  const gpu_recording *recording, sard_error *error);

/* Appends a kernel to the graph that the stream is building. */
sard_status cuda_add_kernel(cuda_stream *self, const CUDA_KERNEL_NODE_PARAMS *kernel,
                            sard_error *error);

/* Gives the tactic's launches as a new graph. They do not run. */
sard_status cuda_capture(cuda_stream *self, const gpu_tactic *tactic, const gpu_matmul *work,
                         CUgraph *result, sard_error *error);

/* The next three are defined in recording.c. */
sard_status cuda_record(stream *queue, const gpu_tactic *tactic, const gpu_matmul *work,
                        gpu_recording **result, sard_error *error);
void cuda_destroy_recording(const gpu_device *gpu, gpu_recording *recording);

/* Gives the recorded launches as a new graph that uses the work's addresses. */
sard_status cuda_relocate(cuda_device *card, const gpu_recording *recording, const gpu_matmul *work,
                          CUgraph *result, sard_error *error);

#endif
