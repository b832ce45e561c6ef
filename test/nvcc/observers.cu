/* Scenes in which a program watches its errors, its clocks, and what is done when. */
#include "scenes.cuh"

#undef NDEBUG
#include <cassert>
#include <chrono>
#include <csignal>
#include <functional>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/times.h>

enum { BAD_TURN = 20, EXIT_FAILED_CHECK = 3, PATIENCE_SECONDS = 60, FAR = 1 << 30 };

static __global__ void count_up(unsigned *counter) { ++*counter; }
static __global__ void check_data(const unsigned *counter) { assert(*counter <= BAD_TURN); }
static __global__ void check_argument(unsigned *x, int turn) {
  if (turn == BAD_TURN) __trap();
  *x = turn;
}
static __global__ void store_at(unsigned *x, long index) { x[index] = 1; }
static __global__ void add_entry(unsigned *x, const unsigned *table, int turn) { EACH (i) x[i] += table[turn]; }
static __global__ void store_by_data(unsigned *x, const unsigned *counter) {
  x[(*counter > BAD_TURN) * (long)FAR * 64] = 1;
}
static __global__ void __launch_bounds__(BLOCK) staged(unsigned *x) {
  extern __shared__ unsigned stage[];
  stage[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = stage[threadIdx.x ^ 1];
}
static __global__ void gate(volatile unsigned *is_open) {
  while (!*is_open) continue;
}

/* `launch` gets the turn, and an array that counts the turns from 1. */
static void fail_in_bad_turn(const std::function<void(int, unsigned *)> &launch) {
  unsigned *counter = new_array();
  CUDA(cudaMemset(counter, 0, BYTES));
  for (int turn = 0; turn < 2 * BAD_TURN; turn++) {
    count_up<<<1, 1>>>(counter);
    launch(turn, counter);
    const char *failed = cudaGetLastError() ? "launch" : cudaDeviceSynchronize() ? "wait" : NULL;
    if (failed) printf("%s failed in turn %d\n", failed, turn), exit(EXIT_FAILED_CHECK);
  }
}

static bool is_refused(unsigned *x, int threads, int shared) {
  staged<<<1, threads, shared>>>(x);
  return cudaGetLastError();
}

static void try_shapes(unsigned *x) {
  enum { SMALL = BLOCK * sizeof(unsigned), LARGE = 50 << 10 };
  chain(x);
  printf("refused %d", is_refused(x, BLOCK, SMALL));
  printf(" %d", is_refused(x, BLOCK, LARGE));
  CUDA(cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, LARGE));
  printf(" %d", is_refused(x, BLOCK, LARGE));
  CUDA(cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, SMALL));
  printf(" %d", is_refused(x, BLOCK, LARGE));
  printf(" %d", is_refused(x, 2 * BLOCK, SMALL));
  printf(" %d\n", is_refused(x, BLOCK, SMALL));
}

/* Kernels are loaded at their first launch, which may wait for the device. */
static unsigned *closed_gate() {
  unsigned *is_open = pinned() + 1;
  gate<<<1, 1>>>(is_open);
  check_and_wait();
  *is_open = 0;
  alarm(PATIENCE_SECONDS);
  return is_open;
}

/* A function of the driver's that the shim has no part in, and so makes up for nothing. */
#define BEHIND_THE_SHIM(name, symbol)                                                                        \
  (decltype(&name))((decltype(&dlsym))dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5"))(                         \
      dlopen("libcuda.so.1", RTLD_NOW), symbol)

static void read_each_clock(unsigned *x) {
  static timespec precise;
  static timeval coarse;
  static rusage usage;
  static tms ticks;
  const std::function<void()> readers[] = {[] { clock_gettime(CLOCK_MONOTONIC, &precise); },
                                           [] { gettimeofday(&coarse, NULL); },
                                           [] { time(NULL); },
                                           [] { clock(); },
                                           [] { times(&ticks); },
                                           [] { getrusage(RUSAGE_SELF, &usage); },
                                           [] { timespec_get(&precise, TIME_UTC); },
                                           [] { syscall(SYS_clock_gettime, CLOCK_REALTIME, &precise); },
                                           [] { std::chrono::steady_clock::now(); },
                                           [] { std::thread([] { time(NULL); }).join(); },
                                           [] { raise(SIGUSR1); }};
  signal(SIGUSR1, [](int) { time(NULL); });
  auto query = BEHIND_THE_SHIM(cuStreamQuery, "cuStreamQuery");
  auto copy = BEHIND_THE_SHIM(cuMemcpyDtoH, "cuMemcpyDtoH_v2");
  int length = 12; /* a new one each time, so that the shim cannot see the reading coming */
  for (const auto &read : readers) {
    chain(x, length++);
    read();
    const char *state = query(NULL) ? "busy" : "done";
    unsigned first;
    CUDA(copy(&first, (CUdeviceptr)x, sizeof first));
    printf("%s %u\n", state, first);
  }
}

static void copy_and_fill(unsigned *x, const std::function<void(unsigned *)> &prepare) {
  unsigned *y = new_array();
  chain(x);
  prepare(y);
  CUDA(cudaMemset(y, 1, BYTES));
  CUDA(cudaMemcpy(y, x, BYTES / 2 + 2, cudaMemcpyDeviceToDevice));
  show_array(y);
}

static const scene_list scenes = {
    {"bad_data",
     [](unsigned *) { fail_in_bad_turn([](int, unsigned *counter) { check_data<<<1, 1>>>(counter); }); }},
    {"bad_argument",
     [](unsigned *x) { fail_in_bad_turn([=](int turn, unsigned *) { check_argument<<<1, 1>>>(x, turn); }); }},
    {"counter",
     [](unsigned *x) {
       unsigned *table = new_array();
       for (int turn = 0; turn < 600; turn++) RUN(add_entry, x, table, turn), RUN(affine, x, x, 3);
     }},
    {"counter_leaves_its_array",
     [](unsigned *x) {
       unsigned *table = new_array();
       fail_in_bad_turn([=](int turn, unsigned *) { add_entry<<<GRID, BLOCK>>>(x, table, turn < BAD_TURN ? turn : FAR); });
     }},
    {"bad_offset",
     [](unsigned *x) {
       fail_in_bad_turn([=](int turn, unsigned *) { store_at<<<1, 1>>>(x, (turn == BAD_TURN) * 64L * FAR); });
     }},
    {"bad_index",
     [](unsigned *x) {
       fail_in_bad_turn([=](int, unsigned *counter) { store_by_data<<<1, 1>>>(x, counter); });
     }},
    {"freed",
     [](unsigned *) {
       unsigned *doomed;
       CUDA(cudaMalloc(&doomed, 64 * MAPPING_BYTES));
       fail_in_bad_turn([=](int turn, unsigned *) {
         if (turn == BAD_TURN) CUDA(cudaFree(doomed));
         store_at<<<1, 1>>>(doomed, 0);
       });
     }},
    {"refusals", try_shapes},
    {"gate",
     [](unsigned *x) {
       cudaEvent_t event;
       CUDA(cudaEventCreateWithFlags(&event, 0));
       volatile unsigned *is_open = closed_gate();
       RUN(affine, x, x, 3), RUN(affine, x, x, 3);
       gate<<<1, 1>>>(is_open);
       CUDA(cudaEventRecord(event, 0));
       *is_open = 1;
     }},
    {"later_launch",
     [](unsigned *x) {
       chain(x);
       for (int i = 0; i < 12; i++) affine<<<GRID, BLOCK>>>(x, x, 3);
       puts(cudaStreamQuery(0) ? "still busy" : "done");
     }},
    {"clocks", read_each_clock},
    {"timed_loop",
     [](unsigned *x) {
       for (int i = 0; i < 20; i++) chain(x, 4), time(NULL);
     }},
    {"ordinary_copies", [](unsigned *x) { copy_and_fill(x, [](unsigned *) {}); }},
    {"synchronous_pointer",
     [](unsigned *x) {
       copy_and_fill(x, [](unsigned *y) {
         const unsigned on = 1;
         DRIVER(cuPointerSetAttribute, &on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, (CUdeviceptr)y);
       });
     }},
    {"synchronous_context",
     [](unsigned *x) { copy_and_fill(x, [](unsigned *) { DRIVER(cuCtxSetFlags, CU_CTX_SYNC_MEMOPS); }); }},
    {"exported_copies",
     [](unsigned *x) {
       copy_and_fill(x, [](unsigned *y) {
         cudaIpcMemHandle_t handle;
         CUDA(cudaIpcGetMemHandle(&handle, y));
       });
     }},
    {"exit_at_gate",
     [](unsigned *) {
       unsigned *is_open = closed_gate();
       gate<<<1, 1>>>(is_open);
       exit(0);
     }},
    {"exit_compiling",
     [](unsigned *x) {
       alarm(PATIENCE_SECONDS);
       chain(x);
       show_array(x);
       for (const char *marker = getenv("STAND_IN_STUCK"); marker && access(marker, F_OK) != 0;) usleep(1000);
     }},
    {"preloaded",
     [](unsigned *x) {
       chain(x);
       printf("time %ld, answer %d\n", time(NULL), *(int *)dlsym(RTLD_DEFAULT, "the_answer"));
     }},
};

int main(int count, char **arguments) { return play(scenes, count, arguments); }
