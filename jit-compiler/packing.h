/* A structure and all that its pointers lead to, as one block of memory. Saving it is then a copy with
 * offsets in place of the pointers. */
#ifndef KFUSE_JIT_PACKING_H
#define KFUSE_JIT_PACKING_H

#include "jit.h"

/* Changes one pointer, and returns where its data can be read. */
typedef void *pointer_mover(void *context, void **pointer, size_t size);
/* Calls MOVE on each pointer of `root`, and on those in the data that MOVE returns. */
typedef void pointer_walker(void *root, pointer_mover *move, void *context);
#define MOVE(pointer, size) move(context, (void **)&(pointer), size)
/* The size of a string. */
#define TEXT SIZE_MAX

/* Within a scope, which the block outlives. */
void *block_pack(void *root, size_t root_size, pointer_walker *walk);
void block_free(void *block);
KF_MUST_USE kf_status block_save(const void *block, pointer_walker *walk, kfjit_code *saved);
/* Trusts the bytes, but for their number. */
KF_MUST_USE kf_status block_restore(const void *bytes, size_t size, pointer_walker *walk, void **block);

#endif
