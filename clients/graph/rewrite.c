/* Editing a span in two steps, so that a failure leaves a graph that works: first every kernel node gets a
 * planned launch or an idle one, which can be undone, and only then are nodes removed. */
#include "span.h"

#define NO_LONGER_USABLE "the graph is no longer usable"

typedef LIST(CUDA_KERNEL_NODE_PARAMS) launch_list;

static const node *first_of(const node_list *chain) {
  const node *at = chain->at;
  while (at && at->previous) at = at->previous;
  return at;
}

const node *kept_kernel(span whole, const kf_group *group) {
  if (group->fused || !group->launch_count) return NULL;
  node **at = whole.nodes;
  for (uint32_t index = group->launches[0]; !is_launch(*at) || index--;) at++;
  return (*at)->role == ROLE_KERNEL ? *at : NULL;
}

/* A kernel that stays unfused keeps the application's own machine code. */
static kf_status list_launches(span whole, const node_list *planned, const kf_report *report,
                               launch_list *launches) {
  const node *at = first_of(planned);
  for (const kf_group *group = report->groups; group < report->groups + report->group_count;
       group++, at = at->next) {
    if (!at) return kf_fail(KF_INTERNAL, "a sequence's graph is shorter than its report");
    const node *kept = kept_kernel(whole, group);
    CUDA_KERNEL_NODE_PARAMS launch;
    if (kept)
      launch = kept->launch;
    else
      KF_TRY(CALL(cuGraphKernelNodeGetParams, at->handle, &launch));
    if (!TRY_PUSH(*launches, launch)) return kf_out_of_memory();
  }
  return KF_OK;
}

/* The nodes from the window's start that the launches fill. */
static span occupied_part(span window, size_t launch_count) {
  size_t count = 0;
  while (launch_count) launch_count -= window.nodes[count++]->role == ROLE_KERNEL;
  return (span){window.nodes, count};
}

static bool is_occupied(span occupied, node *const *at) {
  return (*at)->role == ROLE_KERNEL && at >= occupied.nodes && at < occupied.nodes + occupied.count;
}

static kf_status set_launches(const workshop *shop, span whole, span occupied,
                              const CUDA_KERNEL_NODE_PARAMS *next) {
  const CUDA_KERNEL_NODE_PARAMS idle = {.func = shop->idle, 1, 1, 1, 1, 1, 1};
  for (node **at = whole.nodes; at < whole.nodes + whole.count; at++) {
    if ((*at)->role != ROLE_KERNEL) continue;
    kf_status status =
        CALL(cuGraphKernelNodeSetParams, (*at)->handle, is_occupied(occupied, at) ? next++ : &idle);
    if (!status) continue;
    while (at-- > whole.nodes)
      if ((*at)->role == ROLE_KERNEL) calls.cuGraphKernelNodeSetParams((*at)->handle, &(*at)->launch);
    return status;
  }
  return KF_OK;
}

/* Every edge into the node is first joined to every edge out of it. */
static kf_status remove_node(CUgraph graph, CUgraphNode handle) {
  size_t in, out;
  KF_TRY(CALL(cuGraphNodeGetDependencies_v2, handle, NULL, NULL, &in));
  KF_TRY(CALL(cuGraphNodeGetDependentNodes_v2, handle, NULL, NULL, &out));
  CUgraphNode *ends = (CUgraphNode *)calloc(in + out + 1, sizeof *ends);
  if (!ends) return kf_out_of_memory();
  kf_status status = in ? CALL(cuGraphNodeGetDependencies_v2, handle, ends, NULL, &in) : KF_OK;
  if (!status && out) status = CALL(cuGraphNodeGetDependentNodes_v2, handle, ends + in, NULL, &out);
  for (size_t i = 0; i < in * out && !status; i++)
    status = CALL(cuGraphAddDependencies_v2, graph, &ends[i / out], &ends[in + i % out], NULL, 1);
  free((void *)ends);
  return status ? status : CALL(cuGraphDestroyNode, handle);
}

static kf_status remove_spare_nodes(import *job, span whole, span occupied) {
  for (node **at = whole.nodes; at < whole.nodes + whole.count; at++) {
    if (!is_launch(*at) || is_occupied(occupied, at)) continue;
    job->summary.launches_after--;
    if ((*at)->role != ROLE_KERNEL)
      KF_TRY(kf_annotate(remove_node(job->nodes.graph, (*at)->handle), NO_LONGER_USABLE));
    else if (job->nodes.is_fixed || !succeeded(remove_node(job->nodes.graph, (*at)->handle)))
      job->summary.idle_nodes++;
  }
  return KF_OK;
}

/* An edge cannot be changed, only made anew. If the early one is refused, the ordinary one comes back. */
static kf_status make_edge_early(CUgraph graph, CUgraphNode from, CUgraphNode to) {
  if (!succeeded(CALL(cuGraphRemoveDependencies_v2, graph, &from, &to, NULL, 1)) ||
      succeeded(add_early_edge(graph, from, to)))
    return KF_OK;
  return kf_annotate(CALL(cuGraphAddDependencies_v2, graph, &from, &to, NULL, 1), NO_LONGER_USABLE);
}

/* With the spare nodes gone, the occupied ones follow each other as the planned ones do. */
static kf_status copy_early_edges(CUgraph graph, span occupied, const node *planned) {
  const node *last = NULL;
  for (node **at = occupied.nodes; planned && at < occupied.nodes + occupied.count; at++) {
    if ((*at)->role != ROLE_KERNEL) continue;
    if (last && planned->starts_early) KF_TRY(make_edge_early(graph, last->handle, (*at)->handle));
    last = *at, planned = planned->next;
  }
  return KF_OK;
}

kf_status rewrite_span(import *job, span whole, span window, kf_sequence *sequence, const kf_report *report) {
  void *graph;
  KF_TRY(kf_sequence_graph(sequence, &graph));
  node_list planned;
  launch_list launches = {0};
  span occupied = occupied_part(window, report->group_count);
  kf_status status = nodes_read(graph, &planned);
  if (!status) status = list_launches(whole, &planned, report, &launches);
  if (!status) status = set_launches(job->shop, whole, occupied, launches.at);
  if (!status) status = remove_spare_nodes(job, whole, occupied);
  if (!status && !job->nodes.is_fixed)
    status = copy_early_edges(job->nodes.graph, occupied, first_of(&planned));
  for (uint32_t i = 0; i < report->buffer_count && !status; i++)
    job->summary.internalized += report->buffers[i].internalized;
  free(launches.at);
  nodes_free(&planned);
  return status;
}
