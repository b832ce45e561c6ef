/* Which nodes kfuse can take. In doubt a node is foreign, which costs only speed. */
#include "nodes.h"

static bool is_ordinary_launch(const node *at) {
  CUkernelNodeAttrValue cooperative = {0}, cluster = {0}, updatable = {0};
  return !calls.cuGraphKernelNodeGetAttribute(at->handle, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &cooperative) &&
         !calls.cuGraphKernelNodeGetAttribute(at->handle, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &cluster) &&
         !calls.cuGraphKernelNodeGetAttribute(at->handle, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE,
                                              &updatable) &&
         !cooperative.cooperative && !cluster.clusterDim.x &&
         !updatable.deviceUpdatableKernelNode.deviceUpdatable;
}

static kf_status copy_arguments(node *at) {
  const kf_layout *layout = kf_kernel_layout(at->kernel);
  at->arguments = (void **)calloc(layout->parameter_count * sizeof(void *) + layout->parameter_bytes + 1, 1);
  if (!at->arguments) return kf_out_of_memory();
  char *values = (char *)(at->arguments + layout->parameter_count);
  for (uint32_t i = 0; i < layout->parameter_count; i++) {
    const kf_slot *slot = &layout->parameters[i];
    at->arguments[i] = memcpy(values + slot->offset, find_argument(layout, slot, &at->launch), slot->size);
  }
  at->launch.kernelParams = at->arguments;
  at->launch.extra = NULL;
  return KF_OK;
}

static kf_status recognize_kernel(node *at, workshop *shop) {
  if (calls.cuGraphKernelNodeGetParams(at->handle, &at->launch) || !at->launch.func) return KF_OK;
  if (!is_ordinary_launch(at) || !(at->kernel = registry_kernel(shop, at->launch.func))) return KF_OK;
  at->role = ROLE_KERNEL;
  return copy_arguments(at);
}

/* A copy engine reaches memory that a kernel may not, such as another device's. */
static bool is_local(const workshop *shop, CUdeviceptr address) {
  int type, ordinal;
  return !calls.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) &&
         !calls.cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address) &&
         type == CU_MEMORYTYPE_DEVICE && ordinal == shop->catalog.ordinal;
}

static kf_status recognize_fill(node *at, const workshop *shop) {
  CUDA_MEMSET_NODE_PARAMS fill;
  KF_TRY(CALL(cuGraphMemsetNodeGetParams, at->handle, &fill));
  if (fill.height > 1 || !fill.width || !is_local(shop, fill.dst)) return KF_OK;
  at->role = ROLE_FILL;
  at->address = fill.dst;
  at->size = fill.width * fill.elementSize;
  at->pattern = fill.value;
  at->pattern_size = fill.elementSize;
  return KF_OK;
}

static bool is_linear(CUmemorytype type) {
  return type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED;
}

static kf_status recognize_copy(node *at, const workshop *shop) {
  CUDA_MEMCPY3D copy;
  KF_TRY(CALL(cuGraphMemcpyNodeGetParams, at->handle, &copy));
  at->address = copy.dstDevice + copy.dstXInBytes;
  at->source = copy.srcDevice + copy.srcXInBytes;
  at->size = copy.WidthInBytes;
  if (is_linear(copy.srcMemoryType) && is_linear(copy.dstMemoryType) && at->size && copy.Height == 1 &&
      copy.Depth == 1 && !(copy.srcY | copy.srcZ | copy.dstY | copy.dstZ) && is_local(shop, at->address) &&
      is_local(shop, at->source))
    at->role = ROLE_COPY;
  return KF_OK;
}

static kf_status recognize_allocation(node *at) {
  CUDA_MEM_ALLOC_NODE_PARAMS made;
  KF_TRY(CALL(cuGraphMemAllocNodeGetParams, at->handle, &made));
  at->role = ROLE_ALLOCATE;
  at->address = made.dptr;
  at->size = made.bytesize;
  return KF_OK;
}

/* One address may be allocated with several sizes. Unless the chain shows which, the least is given up. */
static kf_status recognize_free(node *at, const node_list *nodes) {
  KF_TRY(CALL(cuGraphMemFreeNodeGetParams, at->handle, &at->address));
  const node *last = at->previous;
  while (last && (last->role != ROLE_ALLOCATE || last->address != at->address)) last = last->previous;
  if (last) at->size = last->size;
  for (const node *other = nodes->at; !last && other < nodes->at + nodes->count; other++)
    if (other->role == ROLE_ALLOCATE && other->address == at->address &&
        (!at->size || other->size < at->size))
      at->size = other->size;
  if (at->size) at->role = ROLE_FREE;
  return KF_OK;
}

static bool is_aliased(node_list *nodes, allocation memory) {
  return memory.is_reserved && survey_reservation(&nodes->reserved, memory).is_aliased;
}

static bool may_lead_to_alias(node_list *nodes, CUdeviceptr pointer) {
  allocation own = allocation_at(pointer);
  CUdeviceptr neighbours[MAX_NEIGHBOURS];
  for (size_t count = find_neighbours(pointer, own.base, own.size, neighbours); count--;)
    if (is_aliased(nodes, allocation_at(neighbours[count]))) return true;
  return is_aliased(nodes, own);
}

static bool may_use_alias(node_list *nodes, const node *at) {
  if (at->role != ROLE_KERNEL)
    return is_aliased(nodes, allocation_at(at->address)) || is_aliased(nodes, allocation_at(at->source));
  const kf_layout *layout = kf_kernel_layout(at->kernel);
  for (const kf_slot *field = layout->fields; field < layout->fields + layout->field_count; field++)
    if ((field->read || field->written) &&
        may_lead_to_alias(nodes, pointer_argument(layout, field, &at->launch)))
      return true;
  return false;
}

kf_status nodes_recognize(node_list *nodes, workshop *shop) {
  for (node *at = nodes->at; at < nodes->at + nodes->count; at++)
    if (at->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) KF_TRY(recognize_allocation(at));
  for (node *at = nodes->at; at < nodes->at + nodes->count; at++) {
    if (at->has_special_edge) continue;
    if (at->type == CU_GRAPH_NODE_TYPE_KERNEL) KF_TRY(recognize_kernel(at, shop));
    if (at->type == CU_GRAPH_NODE_TYPE_MEM_FREE) KF_TRY(recognize_free(at, nodes));
    /* These cannot be made idle, only removed. */
    if (at->type == CU_GRAPH_NODE_TYPE_MEMSET && !nodes->is_fixed) KF_TRY(recognize_fill(at, shop));
    if (at->type == CU_GRAPH_NODE_TYPE_MEMCPY && !nodes->is_fixed) KF_TRY(recognize_copy(at, shop));
    if (!is_launch(at) || !may_use_alias(nodes, at)) continue;
    log_line("a node stays as it is: its memory may be mapped at two addresses");
    at->role = ROLE_FOREIGN;
  }
  return KF_OK;
}
