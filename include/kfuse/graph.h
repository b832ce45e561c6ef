/* Fusing the CUDA Graph of an application that nvcc built. These functions are in libkfuse-graph. */
#ifndef KFUSE_GRAPH_H
#define KFUSE_GRAPH_H

#include <kfuse/device.h>

#ifdef __cplusplus
extern "C" {
#endif

struct CUgraph_st;     /* what cudaGraph_t and CUgraph point to */
struct CUgraphExec_st; /* and cudaGraphExec_t and CUgraphExec */

typedef struct kf_graph_summary {
  size_t launches_before, launches_after; /* kernel, memset and memcpy nodes that do work */
  size_t foreign_kernels;                 /* kernel nodes that kfuse does not know, such as a library's */
  size_t idle_nodes;                      /* emptied ones: CUDA removes no node from a graph that allocates */
  size_t internalized;                    /* buffers that the graph frees and no longer stores to */
} kf_graph_summary;

/* Fuses each unbranched run of nodes that kfuse knows, in place; instantiate the graph afterwards. Other
 * nodes keep their handles and their order. The graph's device must be current, and no stream may be
 * capturing. After a failure the graph still does its work, partly fused at most. `summary` may be NULL. */
KF_MUST_USE kf_status kf_graph_fuse(struct CUgraph_st *graph, kf_graph_summary *summary);
/* kf_graph_fuse and then cudaGraphInstantiate, with idle nodes switched off. If there are any, CUDA refuses
 * to update the executable from another graph. */
KF_MUST_USE kf_status kf_graph_instantiate(struct CUgraphExec_st **executable, struct CUgraph_st *graph,
                                           unsigned long long flags, kf_graph_summary *summary);
/* Releases the code and memory of fused graphs that have been destroyed, with all their executables and
 * clones. kf_graph_fuse does this too. No stream may be capturing. */
KF_MUST_USE kf_status kf_graph_trim(void);

/* For kfuse-embed, which tells kfuse of each kernel that the CUDA runtime hears of. `binary` is the runtime's
 * handle for `image`, and `resolve` is its cudaGetFuncBySymbol. */
typedef int kf_resolve_kernel(void *function, const void *stub);
void kf_graph_add_binary(void *binary, const void *image, kf_resolve_kernel *resolve);
void kf_graph_add_kernel(void *binary, const void *stub, const char *symbol);
void kf_graph_remove_binary(void *binary);

/* A watch notices work that other libraries give to a stream while a queue records for it, which would
 * otherwise overtake the region. It captures the stream, so such work never runs. One thread at a time may
 * use a watch, and the queue must not submit between start and stop. */
typedef struct kf_watch kf_watch;

KF_MUST_USE kf_status kf_watch_create(kf_device *device, void *stream, kf_watch **watch);
void kf_watch_destroy(kf_watch *watch);
KF_MUST_USE kf_status kf_watch_start(kf_watch *watch);
/* These fail with KF_INVALID_STATE if there has been such work since the start. */
KF_MUST_USE kf_status kf_watch_check(kf_watch *watch);
KF_MUST_USE kf_status kf_watch_stop(kf_watch *watch);

/* A tally notices work that the calling thread queues on any stream, and lets it run. It needs the toolkit's
 * CUPTI, and fails to start while a profiler has that. */
KF_MUST_USE kf_status kf_tally_start(void);
/* The first driver function that has queued work since the start, such as "cuLaunchKernel", or NULL. */
const char *kf_tally_stop(void);

#ifdef __cplusplus
}
#endif
#endif
