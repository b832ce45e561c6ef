/* While the driver compiles PTX that it was asked to load, every launch in the context waits, for seconds at
 * worst. Its compiler is a library that also exports NVIDIA's PTX Compiler API, which takes no such lock.
 *
 * A compilation cannot be interrupted, so each has a thread that its caller can walk away from. That leaves
 * exit: the library's destructors free what such a thread is using, which aborts the process. So a handler
 * that runs before them parks the thread. */
#include "cache/assembler.h"

#include "cache/parking.h"
#include "device.h"
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <utlist.h>

enum { POLL_NANOSECONDS = 1000000 };

static struct {
  int (*create)(void **handle, size_t size, const char *ptx);
  int (*compile)(void *handle, int option_count, const char *const *options);
  int (*get_size)(void *handle, size_t *size);
  int (*get_cubin)(void *handle, void *cubin);
  int (*destroy)(void **handle);
  bool is_open;
} compiler;

typedef struct assembly {
  struct assembly *prev, *next;
  pthread_t thread;
  _Atomic int owners; /* the caller and the thread */
  sem_t finished;
  char option[32];
  kfjit_code cubin;
  char ptx[];
} assembly;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static assembly *running;
static _Atomic bool exiting;

static size_t signal_running(int signal) {
  LOCKED(&lock);
  size_t count = 0;
  for (const assembly *job = running; job; job = job->next, count++) pthread_kill(job->thread, signal);
  return count;
}

/* The locks that the destructors need are those of the compiler's own allocator. */
static void allocate_in_compiler(void) {
  void *handle;
  if (!compiler.create(&handle, 1, " ")) compiler.destroy(&handle);
}

static parking_lot lot = {.signal_threads = signal_running, .take_locks = allocate_in_compiler};

static void park_at_exit(void) {
  exiting = true;
  park_threads(&lot);
}

static void forget_in_child(void) {
  lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  running = NULL;
}

static void open_compiler(void) {
  struct link_map *loaded;
  void *library = dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library || dlinfo(library, RTLD_DI_LINKMAP, (void *)&loaded) != 0) return;
  lot.code_start = loaded->l_addr;
  lot.code_end = (uintptr_t)loaded->l_ld;
  compiler.is_open = (compiler.create = dlsym(library, "nvPTXCompilerCreate")) &&
                     (compiler.compile = dlsym(library, "nvPTXCompilerCompile")) &&
                     (compiler.get_size = dlsym(library, "nvPTXCompilerGetCompiledProgramSize")) &&
                     (compiler.get_cubin = dlsym(library, "nvPTXCompilerGetCompiledProgram")) &&
                     (compiler.destroy = dlsym(library, "nvPTXCompilerDestroy")) &&
                     !pthread_atfork(NULL, NULL, forget_in_child) && !atexit(park_at_exit);
}

bool assembler_load(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  return !pthread_once(&once, open_compiler) && compiler.is_open;
}

bool assembler_open(const kf_device *device) { return device_is_cuda(device) && assembler_load(); }

bool is_machine_code(const kfjit_code *code) {
  return code->size >= SELFMAG && memcmp(code->bytes, ELFMAG, SELFMAG) == 0;
}

static void release(assembly *job) {
  if (--job->owners) return;
  free(job->cubin.bytes);
  free(job);
}

/* Leaves the cubin's size 0 if it fails. */
static void compile(assembly *job) {
  void *handle;
  size_t size;
  if (compiler.create(&handle, strlen(job->ptx), job->ptx)) return;
  if (!compiler.compile(handle, 1, (const char *[]){job->option}) && !compiler.get_size(handle, &size) &&
      (job->cubin.bytes = calloc(size + 1, 1)) && !compiler.get_cubin(handle, job->cubin.bytes))
    job->cubin.size = size;
  compiler.destroy(&handle);
}

static void *work(void *context) {
  assembly *job = context;
  parking_allow();
  compile(job);
  {
    LOCKED(&lock);
    DL_DELETE(running, job);
  }
  sem_post(&job->finished);
  release(job);
  return NULL;
}

static kf_status cancellation(void) { return kf_fail(KF_INVALID_STATE, "the compilation was cancelled"); }

static kf_status start(assembly *job) {
  LOCKED(&lock);
  if (exiting) return cancellation();
  job->owners++;
  if (!start_thread(&job->thread, work, job)) {
    job->owners--;
    return kf_fail(KF_OUT_OF_MEMORY, "cannot start a thread");
  }
  DL_APPEND(running, job);
  return KF_OK;
}

static kf_status await(assembly *job, const _Atomic bool *cancelled) {
  while (!wait_for_post(&job->finished, POLL_NANOSECONDS)) {
    if (!exiting && !(cancelled && *cancelled)) continue;
    pthread_detach(job->thread);
    return cancellation();
  }
  pthread_join(job->thread, NULL);
  return job->cubin.size ? KF_OK : kf_fail(KF_INVALID_MODULE, "the driver's compiler refused the PTX");
}

kf_status assemble(const kf_device *device, const kfjit_code *ptx, const _Atomic bool *cancelled,
                   kfjit_code *cubin) {
  assembly *job = calloc(1, sizeof *job + ptx->size + 1);
  if (!job) return kf_out_of_memory();
  job->owners = 1;
  sem_init(&job->finished, 0, 0);
  memcpy(job->ptx, ptx->bytes, ptx->size);
  (void)snprintf(job->option, sizeof job->option, "--gpu-name=sm_%u", device->info.compute_capability);
  kf_status status = start(job);
  if (!status) status = await(job, cancelled);
  if (!status) *cubin = job->cubin, job->cubin.bytes = NULL;
  release(job);
  return status;
}
