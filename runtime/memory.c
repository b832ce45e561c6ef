/* Allocating, registering and sharing memory. */
#include "queue.h"

enum { BASE_ALIGNMENT = 256 };

kf_status kf_allocate(kf_device *device, kf_memory_kind kind, size_t size, size_t alignment, void **pointer) {
  REQUIRE(device);
  REQUIRE(pointer);
  *pointer = NULL;
  if ((unsigned)kind > KF_MEMORY_MANAGED)
    return kf_fail(KF_INVALID_ARGUMENT, "%d is not a kind of memory", kind);
  if (alignment & (alignment - 1))
    return kf_fail(KF_INVALID_ARGUMENT, "the alignment %zu is not a power of two", alignment);
  if (!size) return KF_OK;
  if (alignment < BASE_ALIGNMENT) alignment = BASE_ALIGNMENT;
  size_t padded;
  if (__builtin_add_overflow(size, alignment - BASE_ALIGNMENT, &padded) || padded > PTRDIFF_MAX)
    return kf_fail(KF_OUT_OF_MEMORY, "cannot allocate %zu bytes", size);

  allocation entry = {.size = size, .origin = FROM_ALLOCATE, .kind = kind};
  KF_TRY(kf_annotate(PLUGIN(device, allocate, kind, padded, &entry.base), "cannot allocate %zu bytes", size));
  entry.pointer = (char *)entry.base + (-(uintptr_t)entry.base & (alignment - 1));
  KF_TRY(allocations_add(device, entry));
  *pointer = entry.pointer;
  return KF_OK;
}

/* Recorded kernels may reach any memory through pointers that they load, so every queue submits. */
kf_status kf_free(kf_device *device, void *pointer) {
  REQUIRE(device);
  if (!pointer) return KF_OK;
  allocation *entry;
  KF_TRY(allocations_get(device, pointer, FROM_ALLOCATE | FROM_POOL | FROM_IPC, true, &entry));
  kf_status status = device_drain(device, __func__);
  queues_unmark(device, entry);
  kf_keep_first(&status, allocations_release(device, entry, NULL));
  return status;
}

kf_status kf_memory_register(kf_device *device, void *pointer, size_t size) {
  REQUIRE(device);
  REQUIRE(pointer);
  if (!size) return kf_fail(KF_INVALID_ARGUMENT, "cannot register an empty array");
  return allocations_add(device, (allocation){.pointer = pointer, .size = size, .origin = FROM_REGISTER});
}

kf_status kf_memory_unregister(kf_device *device, void *pointer) {
  REQUIRE(device);
  allocation *entry;
  KF_TRY(allocations_get(device, pointer, FROM_REGISTER, true, &entry));
  kf_status status = queues_submit(device, __func__);
  queues_unmark(device, entry);
  kf_keep_first(&status, allocations_release(device, entry, NULL));
  return status;
}

static kf_status allocate_in_order(kf_queue *queue, size_t size, void **base) {
  kf_device *device = queue->device;
  if (size > PTRDIFF_MAX) return kf_fail(KF_OUT_OF_MEMORY, "no device has that much memory");
  if (device->plugin->pool_allocate) return PLUGIN(device, pool_allocate, queue->stream, size, base);
  return PLUGIN(device, allocate, KF_MEMORY_DEVICE, size, base);
}

kf_status kf_queue_allocate(kf_queue *queue, size_t size, void **pointer) {
  REQUIRE(queue);
  REQUIRE(pointer);
  *pointer = NULL;
  if (!size) return KF_OK;
  LOCKED(&queue->lock);
  allocation entry = {.size = size, .origin = FROM_POOL, .kind = KF_MEMORY_DEVICE};
  kf_status status = allocate_in_order(queue, size, &entry.base);
  if (kf_status_code(status) == KF_OUT_OF_MEMORY && queue->freed.count) {
    kf_status_free(status); /* The region is holding back memory that it has freed. */
    KF_TRY(queue_submit(queue, __func__));
    status = allocate_in_order(queue, size, &entry.base);
  }
  KF_TRY(kf_annotate(status, "cannot allocate %zu bytes", size));
  entry.pointer = entry.base;
  KF_TRY(allocations_add(queue->device, entry));
  *pointer = entry.pointer;
  return KF_OK;
}

kf_status kf_queue_free(kf_queue *queue, void *pointer) {
  REQUIRE(queue);
  if (!pointer) return KF_OK;
  allocation *entry;
  KF_TRY(allocations_get(queue->device, pointer, FROM_POOL, true, &entry));
  queues_unmark(queue->device, entry);
  LOCKED(&queue->lock);
  if (queue->recording.launches.count && TRY_RESERVE(queue->freed, queue->freed.count + 1) &&
      succeeded(recording_discard(&queue->recording, (uintptr_t)pointer, entry->size))) {
    queue->freed.at[queue->freed.count++] = entry;
    return KF_OK;
  }
  kf_status status = queue_submit(queue, __func__);
  kf_keep_first(&status, allocations_release(queue->device, entry, &queue->stream));
  return status;
}

static kf_status require_ipc(const kf_device *device) {
  if (device->plugin->ipc_export) return KF_OK;
  return kf_fail(KF_UNSUPPORTED, "%s cannot share memory between processes", device->info.name);
}

kf_status kf_ipc_export(kf_device *device, void *pointer, kf_ipc_handle *handle) {
  REQUIRE(device);
  REQUIRE(handle);
  KF_TRY(require_ipc(device));
  allocation *entry;
  KF_TRY(allocations_get(device, pointer, FROM_ALLOCATE, false, &entry));
  if (entry->kind != KF_MEMORY_DEVICE)
    return kf_fail(KF_INVALID_ARGUMENT, "only KF_MEMORY_DEVICE can be shared between processes");
  *handle = (kf_ipc_handle){.offset = (uint64_t)(entry->pointer - (char *)entry->base), .size = entry->size};
  return PLUGIN(device, ipc_export, entry->base, handle->native);
}

kf_status kf_ipc_open(kf_device *device, const kf_ipc_handle *handle, void **pointer) {
  REQUIRE(device);
  REQUIRE(handle);
  REQUIRE(pointer);
  *pointer = NULL;
  KF_TRY(require_ipc(device));
  if (!handle->size) return kf_fail(KF_INVALID_ARGUMENT, "the handle did not come from kf_ipc_export");
  allocation entry = {.size = handle->size, .origin = FROM_IPC};
  KF_TRY(PLUGIN(device, ipc_open, handle->native, &entry.base));
  entry.pointer = (char *)entry.base + handle->offset;
  KF_TRY(allocations_add(device, entry));
  *pointer = entry.pointer;
  return KF_OK;
}
