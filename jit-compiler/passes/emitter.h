/* Builds one part of a fused kernel as the function `void part(ptr parameters, i32 block, i32 row)`, in a
 * module of its own.
 *
 * No address, scalar or size goes into the code. Each is a call to @kfuse.argument(column, index), with its
 * source noted in `columns`. So parts that do the same thing come out as the same IR, and share one copy that
 * `row` steers. */
#ifndef KFUSE_JIT_PASSES_EMITTER_H
#define KFUSE_JIT_PASSES_EMITTER_H

#include "analysis/region.h"
#include "context.h"
#include "frontend/ir.h"

#define ARGUMENT_MARKER "kfuse.argument"
#define SHARED_SYMBOL "kfuse_shared"

/* The values of one argument: one for each row, and within a row for each turn of a time loop. */
typedef struct column {
  LIST(kfjit_word) words;
} column;

typedef LIST(column) column_list;

/* An i32 or i64, and a bound on its magnitude that decides which. */
typedef struct integer {
  LLVMValueRef value;
  int64_t bound;
} integer;

typedef struct emitter {
  const region *region;
  LLVMContextRef llvm;
  LLVMModuleRef module;
  LLVMValueRef function;
  LLVMBuilderRef code, entry; /* `entry` inserts into the first block */
  integer block, thread;
  LLVMValueRef row;
  column_list columns;
  int shared_bytes;
  bool backward; /* the blocks start from last to first */
} emitter;

emitter *emitter_begin(kfjit *jit, const region *r, int64_t blocks, int threads);
/* The same for the kernel that calls the parts. */
emitter *emitter_begin_kernel(kfjit *jit, const region *r, int threads);
void emitter_finish(emitter *e);
/* Takes an emitter. The scope does this anyway, but a long region would keep a module for each launch until
 * then. */
void emitter_drop_module(void *owner);

LLVMTypeRef int_type(const emitter *e, int bits);
LLVMValueRef int32(const emitter *e, int64_t value);
/* Declares the function with the types of the arguments. */
LLVMValueRef emit_call(emitter *e, const char *name, LLVMTypeRef result, LLVMValueRef *arguments, int count);
/* Reads %tid.x or %ctaid.x. */
integer emit_id(emitter *e, const char *name, int64_t count);

/* The word for `turn`, which may be NULL if there is one word, as a value of `type`. */
LLVMValueRef emit_argument(emitter *e, const kfjit_word *words, int count, LLVMValueRef turn,
                           LLVMTypeRef type);
/* The same for the word at `index`, whatever the row. */
LLVMValueRef emit_table(emitter *e, const kfjit_word *words, int count, LLVMValueRef index, LLVMTypeRef type);
/* A generic pointer into global memory. */
LLVMValueRef emit_pointer(emitter *e, kfjit_word address);
LLVMValueRef emit_element(emitter *e, LLVMValueRef array, int unit, integer index);
LLVMValueRef emit_offset(emitter *e, LLVMValueRef pointer, integer bytes);
LLVMValueRef emit_private(emitter *e, int bytes);
/* A pointer to the block's shared memory, of which the first `end` bytes are now in use. */
LLVMValueRef emit_shared(emitter *e, int64_t offset, int64_t end);
LLVMValueRef emit_load(emitter *e, LLVMTypeRef type, LLVMValueRef pointer, int alignment);
void emit_store(emitter *e, LLVMValueRef value, LLVMValueRef pointer, int alignment);
/* Into the last cache, from global memory. */
void emit_prefetch(emitter *e, LLVMValueRef pointer);
void emit_barrier(emitter *e, team size);

LLVMBasicBlockRef new_block(emitter *e);
/* Code up to end_if runs only where `condition` holds, which NULL always does. */
LLVMBasicBlockRef begin_if(emitter *e, LLVMValueRef condition);
LLVMBasicBlockRef begin_else(emitter *e, LLVMBasicBlockRef after);
void end_if(emitter *e, LLVMBasicBlockRef after);
/* Code up to end_loop runs `turns` times, at least once. Returns the turn. */
integer begin_loop(emitter *e, int64_t turns);
void end_loop(emitter *e, integer turn, integer turns);

/* Index arithmetic, which never wraps. */
LLVMTypeRef type_for(const emitter *e, int64_t bound);
integer literal(const emitter *e, int64_t value);
/* A number that changes with the problem's size, and so is an argument until it is specialized. */
integer size_of(emitter *e, int64_t value);
LLVMValueRef as_type(emitter *e, integer a, LLVMTypeRef type);
integer plus(emitter *e, integer a, integer b);
integer times(emitter *e, integer a, integer b);
/* These two take no negative numbers. */
integer divided(emitter *e, integer a, integer b);
integer remainder_of(emitter *e, integer a, integer b);
integer floor_divided(emitter *e, integer a, integer b);
LLVMValueRef compare(emitter *e, LLVMIntPredicate predicate, integer a, integer b);
/* NULL stands for true. */
LLVMValueRef both(emitter *e, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef within(emitter *e, integer a, integer low, integer high);
/* Splits a flat index into coordinates, the first fastest. */
void split_index(emitter *e, integer flat, const integer sides[AXES], integer coordinates[AXES]);

/* isl's objects at a point. With `fixed`, no constant becomes an argument. Membership is NULL if certain. */
integer emit_function(emitter *e, isl_pw_aff *function, const integer *point, bool fixed);
LLVMValueRef emit_membership(emitter *e, isl_set *set, const integer *point);

#endif
