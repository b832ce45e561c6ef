/* Blocks run one after another. If their threads cooperate, each is a fiber: the lanes of a warp take turns
 * from shuffle to shuffle until they reach a barrier or end, and then the next warp runs.
 *
 * Fibers are made once, and switched with _longjmp, since swapcontext makes a system call each time. */
#undef _FORTIFY_SOURCE /* which takes a jump to another stack for a mistake */
#include "emulator.h"

#include <err.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 32 << 10 };

typedef struct dim3 {
  unsigned x, y, z;
} dim3;
dim3 threadIdx, blockIdx, blockDim, gridDim;

typedef enum stop { AT_SHUFFLE, AT_BARRIER, AT_END } stop;

static struct {
  const emulated_kernel *kernel;
  void **arguments;
  emulated_memory memory;
  unsigned thread;
  stop stopped;
  jmp_buf scheduler, fibers[MOST_THREADS];
  bool started[MOST_THREADS];
  uint64_t offered[WARP];
} state;

void emulator_note_write(const void *address, size_t size) {
  size_t offset = (uintptr_t)address - (uintptr_t)state.memory.bytes;
  if (offset > state.memory.size - size) errx(EXIT_FAILURE, "the reference stores outside its buffers");
  memset(state.memory.written + offset, true, size);
}

static void yield(stop where) {
  state.stopped = where;
  if (!_setjmp(state.fibers[state.thread])) _longjmp(state.scheduler, 1);
}

void emulator_barrier(void) { yield(AT_BARRIER); }

uint64_t emulator_shuffle(uint64_t bits, unsigned lane) {
  state.offered[state.thread % WARP] = bits;
  yield(AT_SHUFFLE);
  uint64_t taken = state.offered[lane];
  yield(AT_SHUFFLE);
  return taken;
}

static void fiber(void) {
  for (;;) {
    state.kernel->run(state.arguments);
    yield(AT_END);
  }
}

static dim3 place_in(dim3 shape, unsigned number) {
  return (dim3){number % shape.x, number / shape.x % shape.y, number / shape.x / shape.y};
}

static void resume(unsigned thread) {
  state.thread = thread;
  threadIdx = place_in(blockDim, thread);
  if (_setjmp(state.scheduler)) return;
  if (state.started[thread]) _longjmp(state.fibers[thread], 1);
  state.started[thread] = true;
  static char stacks[MOST_THREADS][STACK_BYTES];
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = (stack_t){.ss_sp = stacks[thread], .ss_size = STACK_BYTES};
  makecontext(&start, fiber, 0);
  setcontext(&start);
}

/* Generated kernels are uniform: all lanes of a warp stop at the same place, and all warps at a barrier. */
static void run_cooperating(unsigned threads) {
  do {
    for (unsigned warp = 0; warp < threads; warp += WARP) do {
        for (unsigned thread = warp; thread < warp + WARP && thread < threads; thread++) resume(thread);
      } while (state.stopped == AT_SHUFFLE);
  } while (state.stopped == AT_BARRIER);
}

void emulator_launch(const emulated_kernel *kernel, kf_range range, void **arguments,
                     emulated_memory memory) {
  state.kernel = kernel, state.arguments = arguments, state.memory = memory;
  gridDim = (dim3){range.grid[0], range.grid[1], range.grid[2]};
  blockDim = (dim3){range.block[0], range.block[1], range.block[2]};
  unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned block = 0; block < gridDim.x * gridDim.y * gridDim.z; block++) {
    blockIdx = place_in(gridDim, block);
    if (kernel->cooperates) run_cooperating(threads);
    for (unsigned thread = 0; thread < threads && !kernel->cooperates; thread++) {
      threadIdx = place_in(blockDim, thread);
      kernel->run(arguments);
    }
  }
}
