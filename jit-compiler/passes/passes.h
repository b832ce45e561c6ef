/* From parts to the IR of one kernel. */
#ifndef KFUSE_JIT_PASSES_PASSES_H
#define KFUSE_JIT_PASSES_PASSES_H

#include "passes/emitter.h"
#include "plan/planner.h"

typedef struct fused_kernel {
  emitter *e;          /* holds the module */
  column_list columns; /* until they are laid out as `words` */
  LIST(kfjit_word) words;
  int64_t blocks;
  int threads, shared_bytes;
} fused_kernel;

void emit_tiles(emitter *e, const struct tile_pass *pass);
void emit_blocks(emitter *e, const struct block_plan *plan);

/* The passes, in order. */
fused_kernel fuse_parts(const planner *p, const bundle *parts);
void specialize_sizes(fused_kernel *k);
void merge_equal_arguments(fused_kernel *k);
/* Drops the arguments that nothing uses, and makes the rest the kernel's parameter. */
void lay_out_parameters(fused_kernel *k);
/* For a kernel that may start before the one before it ends. `has_successor` lets the next do the same. */
void await_predecessor(fused_kernel *k, bool has_successor);
/* Brings private arrays into registers, and cleans up. */
void optimize_kernel(kfjit *jit, fused_kernel *k);
/* Must follow await_predecessor. */
void avoid_read_only_cache(fused_kernel *k);

typedef LIST(LLVMValueRef) call_list;
/* The calls that stand for arguments. */
call_list argument_calls(LLVMModuleRef module);
kfjit_key hash_of_module(LLVMModuleRef module);

#endif
