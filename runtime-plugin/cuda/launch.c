/* Launching kernels, one at a time or as a chain in a CUDA Graph. */
#include "driver.h"

#include <stdlib.h>

struct kfp_graph {
  CUgraph graph;
  CUgraphExec executable;
  CUgraphNode nodes[];
};

/* A launch as the driver takes it. It points into itself. */
typedef struct packed_launch {
  CUDA_KERNEL_NODE_PARAMS node;
  void *extra[5];
  size_t size;
} packed_launch;

static const CUDA_KERNEL_NODE_PARAMS *pack(const kfp_launch *launch, packed_launch *packed) {
  const kf_range *range = &launch->range;
  *packed = (packed_launch){.node = {.func = (CUfunction)launch->function,
                                     .gridDimX = range->grid[0],
                                     .gridDimY = range->grid[1],
                                     .gridDimZ = range->grid[2],
                                     .blockDimX = range->block[0],
                                     .blockDimY = range->block[1],
                                     .blockDimZ = range->block[2],
                                     .sharedMemBytes = range->shared,
                                     .extra = launch->parameter_bytes ? packed->extra : NULL},
                            .extra = {CU_LAUNCH_PARAM_BUFFER_POINTER, (void *)launch->parameters,
                                      CU_LAUNCH_PARAM_BUFFER_SIZE, &packed->size, CU_LAUNCH_PARAM_END},
                            .size = launch->parameter_bytes};
  return &packed->node;
}

/* Only a ceiling. It is raised no sooner than needed, since the function may be the application's own, whose
 * launches the driver must go on checking against it. */
static kf_status allow_shared(const kfp_device *device, const kfp_launch *launch) {
  if (!launch->range.shared) return KF_OK;
  CUfunction function = (CUfunction)launch->function;
  int ceiling, static_shared;
  KF_TRY(CUDA(cuFuncGetAttribute, &ceiling, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function));
  if (launch->range.shared <= (uint32_t)ceiling) return KF_OK;
  KF_TRY(CUDA(cuFuncGetAttribute, &static_shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function));
  return CUDA(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
              device->shared_per_block - static_shared);
}

static kf_status launch_with_attributes(const CUDA_KERNEL_NODE_PARAMS *node, const kf_range *range,
                                        CUstream stream) {
  CUlaunchAttribute attributes[2];
  unsigned count = 0;
  if (range->cooperative)
    attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
  if (range->cluster[0])
    attributes[count++] =
        (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                            .value.clusterDim = {range->cluster[0], range->cluster[1], range->cluster[2]}};
  CUlaunchConfig config = {
      node->gridDimX,  node->gridDimY,       node->gridDimZ, node->blockDimX, node->blockDimY,
      node->blockDimZ, node->sharedMemBytes, stream,         attributes,      count};
  return CUDA(cuLaunchKernelEx, &config, node->func, NULL, node->extra);
}

static kf_status launch_kernel(kfp_device *device, kfp_stream *stream, const kfp_launch *launch) {
  ENTER(device);
  KF_TRY(allow_shared(device, launch));
  packed_launch packed;
  const CUDA_KERNEL_NODE_PARAMS *node = pack(launch, &packed);
  if (launch->range.cooperative || launch->range.cluster[0])
    return launch_with_attributes(node, &launch->range, (CUstream)stream);
  return CUDA(cuLaunchKernel, node->func, node->gridDimX, node->gridDimY, node->gridDimZ, node->blockDimX,
              node->blockDimY, node->blockDimZ, node->sharedMemBytes, (CUstream)stream, NULL, node->extra);
}

/* The driver frees an executable that is still running when it finishes. */
static void graph_destroy(kfp_device *device, kfp_graph *graph) {
  GUARD(device);
  BESIDE_CAPTURES;
  if (graph->executable) cuda.cuGraphExecDestroy(graph->executable);
  if (graph->graph) cuda.cuGraphDestroy(graph->graph);
  free(graph);
}

static kf_status build_chain(kfp_device *device, kfp_graph *chain, const kfp_launch *launches, size_t count) {
  ENTER(device);
  BESIDE_CAPTURES;
  CUgraph graph;
  KF_TRY(CUDA(cuGraphCreate, &graph, 0));
  chain->graph = graph;
  for (size_t i = 0; i < count; i++) {
    KF_TRY(allow_shared(device, &launches[i]));
    packed_launch packed;
    bool early = i && launches[i].starts_early && cuda.add_special_edges;
    const CUgraphNode *after = i && !early ? &chain->nodes[i - 1] : NULL;
    KF_TRY(CUDA(cuGraphAddKernelNode, &chain->nodes[i], graph, after, after ? 1 : 0,
                pack(&launches[i], &packed)));
    if (early) KF_TRY(add_early_edge(graph, chain->nodes[i - 1], chain->nodes[i]));
  }
  CUgraphExec executable;
  KF_TRY(CUDA(cuGraphInstantiateWithFlags, &executable, graph, 0));
  chain->executable = executable;
  return KF_OK;
}

static kf_status graph_create(kfp_device *device, const kfp_launch *launches, size_t count,
                              kfp_graph **graph) {
  kfp_graph *chain = calloc(1, sizeof *chain + count * sizeof(CUgraphNode));
  if (!chain) return kf_out_of_memory();
  kf_status status = build_chain(device, chain, launches, count);
  if (status)
    graph_destroy(device, chain);
  else
    *graph = chain;
  return status;
}

static kf_status graph_update(kfp_device *device, kfp_graph *graph, size_t index, const kfp_launch *launch) {
  ENTER(device);
  packed_launch packed;
  return CUDA(cuGraphExecKernelNodeSetParams, graph->executable, graph->nodes[index], pack(launch, &packed));
}

static kf_status graph_launch(kfp_device *device, kfp_graph *graph, kfp_stream *stream) {
  ENTER(device);
  return CUDA(cuGraphLaunch, graph->executable, (CUstream)stream);
}

static void *graph_native(kfp_graph *graph) { return graph->graph; }

void add_launch_functions(kf_plugin *table) {
  table->launch = launch_kernel;
  table->graph_create = graph_create;
  table->graph_destroy = graph_destroy;
  table->graph_update = graph_update;
  table->graph_launch = graph_launch;
  table->graph_native = graph_native;
}
