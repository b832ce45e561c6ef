/* Walking a graph's chains. Branches are never merged, so what could run side by side still can. */
#include "span.h"

/* Below the number of launches at which a queue would start to run what it records. */
enum { MAX_SPAN = 8192 };

typedef LIST(void *) pointer_list;

/* The graph may use the same bytes for allocations of several sizes, and then none is surely the extent. Nor
 * is a reserved range with holes, since kfuse may load from anywhere in an extent. */
static allocation find_extent(node_list *nodes, CUdeviceptr address) {
  const node *own = NULL, *end = nodes->at + (nodes->is_fixed ? nodes->count : 0);
  for (const node *at = nodes->at; at < end; at++)
    if (at->role == ROLE_ALLOCATE && address - at->address < at->size) own = at;
  if (!own) {
    allocation found = allocation_at(address);
    return !found.is_reserved || survey_reservation(&nodes->reserved, found).is_full ? found
                                                                                     : (allocation){0};
  }
  for (const node *at = nodes->at; at < end; at++)
    if (at->role == ROLE_ALLOCATE && ranges_overlap(at->address, at->size, own->address, own->size) &&
        (at->address != own->address || at->size != own->size))
      return (allocation){0};
  return (allocation){.base = own->address, .size = own->size};
}

static allocation register_array(import *job, CUdeviceptr address, pointer_list *registered) {
  allocation found = find_extent(&job->nodes, address);
  if (found.size && TRY_RESERVE(*registered, registered->count + 1) &&
      succeeded(kf_memory_register(job->shop->catalog.device, (void *)found.base, found.size)))
    registered->at[registered->count++] = (void *)found.base;
  return found;
}

/* Known extents keep an indirect access from conflicting with all memory. Without one, less may fuse. A
 * pointer may be meant for the array beside the one that it lies in, so analysis must know that too. */
static void register_arrays(import *job, const node *at, pointer_list *registered) {
  const kf_layout *layout = kf_kernel_layout(at->kernel);
  for (const kf_slot *field = layout->fields; field < layout->fields + layout->field_count; field++) {
    if (field->kind != KF_VALUE_POINTER) continue;
    CUdeviceptr pointer = pointer_argument(layout, field, &at->launch), neighbours[MAX_NEIGHBOURS];
    allocation own = register_array(job, pointer, registered);
    for (size_t count = find_neighbours(pointer, own.base, own.size, neighbours); count--;)
      register_array(job, neighbours[count], registered);
  }
}

static bool is_known(const node *at) { return at && at->role != ROLE_FOREIGN; }

static kf_status fuse_chains(import *job) {
  span found = {(node **)calloc(MAX_SPAN, sizeof *found.nodes), 0};
  kf_status status = found.nodes ? KF_OK : kf_out_of_memory();
  for (node *head = job->nodes.at; head < job->nodes.at + job->nodes.count; head++) {
    if (is_known(head->previous)) continue;
    for (node *at = head; is_known(at) && !status;) {
      for (found.count = 0; is_known(at) && found.count < MAX_SPAN; at = at->next)
        found.nodes[found.count++] = at;
      status = fuse_span(job, found);
    }
  }
  free((void *)found.nodes);
  return status;
}

static kf_status fuse_nodes(import *job) {
  KF_TRY(nodes_recognize(&job->nodes, job->shop));
  pointer_list registered = {0};
  for (const node *at = job->nodes.at; at < job->nodes.at + job->nodes.count; at++) {
    bool is_kernel = at->type == CU_GRAPH_NODE_TYPE_KERNEL;
    job->summary.launches_before +=
        is_kernel || at->type == CU_GRAPH_NODE_TYPE_MEMSET || at->type == CU_GRAPH_NODE_TYPE_MEMCPY;
    job->summary.foreign_kernels += is_kernel && !is_known(at);
    if (at->role == ROLE_KERNEL) register_arrays(job, at, &registered);
  }
  job->summary.launches_after = job->summary.launches_before;
  kf_status status = fuse_chains(job);
  EACH (array, registered) kf_keep_first(&status, kf_memory_unregister(job->shop->catalog.device, *array));
  free((void *)registered.at);
  return status;
}

kf_status kf_graph_fuse(CUgraph graph, kf_graph_summary *summary) {
import job = {0 };
  if (summary) *summary = job.summary;
  REQUIRE(graph);
  LOCKED(&registry_lock);
  KF_TRY(registry_workshop(&job.shop));
  KF_TRY(registry_collect());
  kf_status status = nodes_read(graph, &job.nodes);
  if (!status && job.nodes.count) status = fuse_nodes(&job);
  nodes_free(&job.nodes);
  if (summary) *summary = job.summary;
  return status;
}
