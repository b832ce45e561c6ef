/* Device, pinned, managed, pooled and shared memory. Addressing is unified, so one pointer serves all. */
#include "driver.h"

#include "support/util.h"
#include <string.h>

_Static_assert(sizeof(CUipcMemHandle) == sizeof((kf_ipc_handle){0}.native),
               "the handle's size is in the API");

static kf_status allocate(kfp_device *device, kf_memory_kind kind, size_t size, void **pointer) {
  ENTER(device);
  BESIDE_CAPTURES;
  if (kind == KF_MEMORY_PINNED)
    return CUDA(cuMemHostAlloc, pointer, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  CUdeviceptr address;
  KF_TRY(kind == KF_MEMORY_MANAGED ? CUDA(cuMemAllocManaged, &address, size, CU_MEM_ATTACH_GLOBAL)
                                   : CUDA(cuMemAlloc, &address, size));
  *pointer = (void *)address;
  return KF_OK;
}

static kf_status release(kfp_device *device, kf_memory_kind kind, void *pointer) {
  GUARD(device);
  BESIDE_CAPTURES;
  return kind == KF_MEMORY_PINNED ? CUDA(cuMemFreeHost, pointer) : CUDA(cuMemFree, (CUdeviceptr)pointer);
}

/* A pool of its own, since the default one is the application's to tune, and empties at every wait. Most
 * programs never need it. */
static kf_status provide_pool(kfp_device *device) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  LOCKED(&lock);
  if (device->pool) return KF_OK;
  int supported;
  KF_TRY(CUDA(cuDeviceGetAttribute, &supported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device->ordinal));
  if (!supported) return KF_OK;
  ENTER(device);
  BESIDE_CAPTURES;
  CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                               .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->ordinal}};
  CUmemoryPool pool;
  KF_TRY(CUDA(cuMemPoolCreate, &pool, &properties));
  device->pool = pool;
  return CUDA(cuMemPoolSetAttribute, pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &(cuuint64_t){UINT64_MAX});
}

static kf_status pool_allocate(kfp_device *device, kfp_stream *stream, size_t size, void **pointer) {
  if (!device->pool) KF_TRY(provide_pool(device));
  if (!device->pool) return allocate(device, KF_MEMORY_DEVICE, size, pointer);
  ENTER(device);
  BESIDE_CAPTURES;
  CUdeviceptr address;
  KF_TRY(CUDA(cuMemAllocFromPoolAsync, &address, size, device->pool, (CUstream)stream));
  *pointer = (void *)address;
  return KF_OK;
}

static kf_status pool_release(kfp_device *device, kfp_stream *stream, void *pointer) {
  GUARD(device);
  BESIDE_CAPTURES;
  if (device->pool) return CUDA(cuMemFreeAsync, (CUdeviceptr)pointer, (CUstream)stream);
  KF_TRY(CUDA(cuStreamSynchronize, (CUstream)stream));
  return release(device, KF_MEMORY_DEVICE, pointer);
}

static kf_status pool_trim(kfp_device *device) {
  ENTER(device);
  BESIDE_CAPTURES;
  return device->pool ? CUDA(cuMemPoolTrimTo, device->pool, 0) : KF_OK;
}

static kf_status ipc_export(kfp_device *device, void *pointer, unsigned char native[64]) {
  ENTER(device);
  CUipcMemHandle handle;
  KF_TRY(CUDA(cuIpcGetMemHandle, &handle, (CUdeviceptr)pointer));
  memcpy(native, &handle, sizeof handle);
  return KF_OK;
}

static kf_status ipc_open(kfp_device *device, const unsigned char native[64], void **pointer) {
  ENTER(device);
  CUipcMemHandle handle;
  memcpy(&handle, native, sizeof handle);
  CUdeviceptr address;
  KF_TRY(CUDA(cuIpcOpenMemHandle, &address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  *pointer = (void *)address;
  return KF_OK;
}

static kf_status ipc_close(kfp_device *device, void *pointer) {
  GUARD(device);
  return CUDA(cuIpcCloseMemHandle, (CUdeviceptr)pointer);
}

void add_memory_functions(kf_plugin *table) {
  table->allocate = allocate;
  table->release = release;
  table->pool_allocate = pool_allocate;
  table->pool_release = pool_release;
  table->pool_trim = pool_trim;
  table->ipc_export = ipc_export;
  table->ipc_open = ipc_open;
  table->ipc_close = ipc_close;
}
