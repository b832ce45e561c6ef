/* Checking a launch, and recording it or passing it on. */
#include "module.h"
#include "queue.h"

enum { MAX_BLOCK_Z = 64, MAX_GRID_YZ = 65535 };

static bool is_empty(const kf_range *range) { return !range->grid[0] || !range->grid[1] || !range->grid[2]; }
static bool has_cluster(const kf_range *range) {
  return range->cluster[0] | range->cluster[1] | range->cluster[2];
}

static kf_status check_shape(const kf_queue *queue, const kf_kernel *kernel, const kf_range *range) {
  const kf_layout *layout = &kernel->layout;
  const uint32_t *grid = range->grid, *block = range->block, *cluster = range->cluster;
  if (kernel->module->device != queue->device)
    return kf_fail(KF_INVALID_ARGUMENT, "%s: the kernel and the queue belong to different devices",
                   layout->name);
  uint64_t area = (uint64_t)block[0] * block[1];
  if (!area || !block[2] || block[2] > MAX_BLOCK_Z || area > layout->max_threads ||
      area * block[2] > layout->max_threads)
    return kf_fail(KF_INVALID_ARGUMENT,
                   "%s: the block is %u x %u x %u, but must have 1 to %u threads and be at most %d deep",
                   layout->name, block[0], block[1], block[2], layout->max_threads, MAX_BLOCK_Z);
  if (grid[0] > INT32_MAX || grid[1] > MAX_GRID_YZ || grid[2] > MAX_GRID_YZ)
    return kf_fail(KF_INVALID_ARGUMENT, "%s: the grid is %u x %u x %u, but may be at most %d x %d x %d",
                   layout->name, grid[0], grid[1], grid[2], INT32_MAX, MAX_GRID_YZ, MAX_GRID_YZ);
  if ((uint64_t)range->shared + layout->static_shared > queue->device->info.shared_per_block)
    return kf_fail(KF_INVALID_ARGUMENT,
                   "%s: %u dynamic and %u static bytes of shared memory are more than the device's %u",
                   layout->name, range->shared, layout->static_shared, queue->device->info.shared_per_block);
  for (int axis = 0; axis < 3 && has_cluster(range); axis++)
    if (!cluster[axis] || grid[axis] % cluster[axis])
      return kf_fail(KF_INVALID_ARGUMENT, "%s: the cluster %u x %u x %u does not divide the grid",
                     layout->name, cluster[0], cluster[1], cluster[2]);
  return KF_OK;
}

static const char *kind_name(kf_value_kind kind) {
  static const char *const names[] = {"an integer", "a float", "a pointer"};
  return (unsigned)kind < KF_COUNT(names) ? names[kind] : "a value";
}

static bool fits(const kf_slot *slot, kf_argument argument) {
  /* PTX has no pointer type, so a pointer that a kernel only passes along looks like an integer. */
  return argument.value && argument.size == slot->size &&
         (argument.kind == slot->kind || argument.kind == KF_VALUE_BYTES || slot->kind == KF_VALUE_BYTES ||
          (argument.kind == KF_VALUE_POINTER && slot->kind == KF_VALUE_INTEGER));
}

kf_status check_argument(const kf_kernel *kernel, size_t index, kf_argument argument) {
  const kf_slot *slot = &kernel->layout.parameters[index];
  if (fits(slot, argument)) return KF_OK;
  if (!argument.value)
    return kf_fail(KF_INVALID_ARGUMENT, "%s: argument %zu has no value", kernel->layout.name, index);
  return kf_fail(
      KF_INVALID_ARGUMENT, "%s: argument %zu is %s of %zu bytes, but the kernel takes %s of %u bytes",
      kernel->layout.name, index, kind_name(argument.kind), argument.size, kind_name(slot->kind), slot->size);
}

/* Constant sizes keep the usual copies inline. */
static void store_argument(unsigned char *block, const kf_slot *slot, const void *value) {
  if (slot->size == 8)
    memcpy(block + slot->offset, value, 8);
  else if (slot->size == 4)
    memcpy(block + slot->offset, value, 4);
  else
    memcpy(block + slot->offset, value, slot->size);
}

/* Submits what this launch must not join, and gives its parameter block, or NULL for an empty launch. */
static kf_status begin(kf_queue *queue, const kf_kernel *kernel, const kf_range *range,
                       unsigned char **block) {
  *block = NULL;
  KF_TRY(check_shape(queue, kernel, range));
  if (is_empty(range)) return KF_OK;
  if (range->cooperative || has_cluster(range))
    KF_TRY(queue_submit(queue, "a cooperative or cluster launch"));
  else if (queue->recording.launches.count >= KF_QUEUE_WINDOW)
    KF_TRY(queue_make_room(queue));
  *block = recording_reserve(&queue->recording, kernel);
  return *block ? KF_OK : kf_out_of_memory();
}

static kf_status commit(kf_queue *queue, kf_kernel *kernel, const kf_range *range,
                        const unsigned char *block) {
  if (queue_is_recording(queue) && !range->cooperative && !has_cluster(range)) {
    recording_commit(&queue->recording, kernel, range);
    if (queue->recording.launches.count == queue->sent + 1 && !queue->in_fusion_mode &&
        runner_foresees_direct(&queue->runner, &queue->recording, queue->stream))
      queue_send(queue);
    return KF_OK;
  }
  kfp_launch launch = {kernel->function, *range, block, kernel->layout.parameter_bytes, false};
  kf_status status = PLUGIN(queue->device, launch, queue->stream, &launch);
  if (status) return kf_annotate(status, "%s", kernel->layout.name);
  queue_count_operation(queue, "a cooperative or cluster launch");
  return KF_OK;
}

kf_status queue_launch(kf_queue *queue, kf_kernel *kernel, const kf_range *range, const void *parameters) {
  unsigned char *block;
  KF_TRY(begin(queue, kernel, range, &block));
  if (!block) return KF_OK;
  if (parameters) memcpy(block, parameters, kernel->layout.parameter_bytes);
  return commit(queue, kernel, range, block);
}

kf_status kf_launch(kf_queue *queue, kf_kernel *kernel, kf_range range, const kf_argument *arguments,
                    size_t count) {
  REQUIRE(queue);
  REQUIRE(kernel);
  const kf_layout *layout = &kernel->layout;
  if (count != layout->parameter_count)
    return kf_fail(KF_INVALID_ARGUMENT, "%s: the kernel takes %u arguments, but got %zu", layout->name,
                   layout->parameter_count, count);
  if (count) REQUIRE(arguments);
  for (size_t i = 0; i < count; i++)
    if (!fits(&layout->parameters[i], arguments[i])) return check_argument(kernel, i, arguments[i]);
  LOCKED(&queue->lock);
  unsigned char *block;
  KF_TRY(begin(queue, kernel, &range, &block));
  if (!block) return KF_OK;
  for (size_t i = 0; i < count; i++) store_argument(block, &layout->parameters[i], arguments[i].value);
  return commit(queue, kernel, &range, block);
}

kf_status kf_launch_pointers(kf_queue *queue, kf_kernel *kernel, kf_range range, void *const *arguments) {
  REQUIRE(queue);
  REQUIRE(kernel);
  const kf_layout *layout = &kernel->layout;
  if (layout->parameter_count) REQUIRE(arguments);
  for (size_t i = 0; i < layout->parameter_count; i++)
    if (!arguments[i]) return check_argument(kernel, i, (kf_argument){0});
  LOCKED(&queue->lock);
  unsigned char *block;
  KF_TRY(begin(queue, kernel, &range, &block));
  if (!block) return KF_OK;
  for (size_t i = 0; i < layout->parameter_count; i++)
    store_argument(block, &layout->parameters[i], arguments[i]);
  return commit(queue, kernel, &range, block);
}

kf_status kf_launch_packed(kf_queue *queue, kf_kernel *kernel, kf_range range, const void *parameters,
                           size_t size) {
  REQUIRE(queue);
  REQUIRE(kernel);
  if (size) REQUIRE(parameters);
  /* A C struct of the parameters may have padding at its end. */
  uint32_t wanted = kernel->layout.parameter_bytes;
  if (size < wanted || size > ((wanted + kernel->alignment - 1) & -kernel->alignment))
    return kf_fail(KF_INVALID_ARGUMENT, "%s: the parameters have %u bytes, but got %zu", kernel->layout.name,
                   wanted, size);
  LOCKED(&queue->lock);
  return queue_launch(queue, kernel, &range, parameters);
}
