/* A kernel's body as arrays: values, blocks in an order that keeps each loop together, and loops. LLVM's C
 * API offers none of this. Nothing here depends on a launch. */
#ifndef KFUSE_JIT_ANALYSIS_FLOW_H
#define KFUSE_JIT_ANALYSIS_FLOW_H

#include "frontend/ir.h"
#include "frontend/kernel.h"
#include "scope.h"
#include <llvm-c/Core.h>
#include <string.h>

enum { SHARED_ALIGNMENT = 16 };

/* What a value is, where its opcode does not tell. */
typedef enum role {
  ROLE_PLAIN,
  ROLE_FIELD,
  ROLE_THREAD_INDEX, /* these four have an axis */
  ROLE_BLOCK_INDEX,
  ROLE_BLOCK_SIZE,
  ROLE_GRID_SIZE,
  ROLE_SHARED_SIZE,
  ROLE_LANE,
  ROLE_WARP_OPERATION,
  ROLE_BARRIER,
  ROLE_TRAP,
  ROLE_HINT, /* may be dropped */
  ROLE_COPY, /* memcpy or memmove */
  ROLE_FILL,
  ROLE_PURE_CALL
} role;

typedef struct node {
  LLVMValueRef value;
  unsigned opcode; /* an LLVMOpcode; 0 for a field */
  role role;
  int axis;
  const char *callee; /* "" unless it calls a function */
  int block;
  int_list operands; /* nodes, or -1 for anything else */
  int *incoming;     /* a phi's block for each operand */
} node;

typedef struct block {
  int first, end;   /* nodes; the last is the terminator */
  int successor[2]; /* -1 where there is none; [0] is taken on true */
  int_list predecessors;
  int dominator;
  int loop; /* the innermost, or -1 */
  bool returns;
} block;

/* Its blocks are header up to, but not including, end. */
typedef struct loop {
  int header, end, latch;
  int parent, depth; /* an outermost loop has depth 1 */
} loop;

typedef struct flow {
  const kfjit_kernel *kernel;
  LIST(node) nodes; /* the fields come first */
  LIST(block) blocks;
  LIST(loop) loops;
  LIST(LLVMValueRef) shared_arrays;
  bool rigid;     /* it needs its own blocks and warps */
  bool has_stack; /* it has private arrays */
  bool lockstep;  /* it may count on a warp's threads running together */
} flow;

/* The first kernel of the run with the same body. Templates and lambdas give many that differ in name alone.
 */
const kfjit_kernel *first_twin(const kfjit_kernel *kernel);
/* Refuses a kernel that must keep its own launch. */
const flow *flow_of(const kfjit_kernel *kernel);

static inline bool calls(const node *n, const char *prefix) {
  return !strncmp(n->callee, prefix, strlen(prefix));
}
static inline bool is_access(const node *n) {
  return n->opcode == LLVMLoad || n->opcode == LLVMStore || n->opcode == LLVMAtomicRMW ||
         n->opcode == LLVMAtomicCmpXchg;
}
static inline int loop_depth(const flow *f, int l) { return l < 0 ? 0 : f->loops.at[l].depth; }
static inline int loop_of_node(const flow *f, int n) { return f->blocks.at[f->nodes.at[n].block].loop; }
static inline bool loop_holds(const flow *f, int l, int b) {
  return l < 0 || (f->loops.at[l].header <= b && b < f->loops.at[l].end);
}
/* The operand that a loop header's phi has on entry. */
static inline int entry_operand(const node *phi) { return phi->incoming[0] >= phi->block; }
/* Whether it has one constant in all turns but the first. The optimizer counts loops of two turns this way.
 */
static inline bool settles(const node *phi) {
  return LLVMIsAConstantInt(LLVMGetOperand(phi->value, !entry_operand(phi)));
}
/* The innermost loop that is or holds loop `l` and also holds block `b`. */
int common_loop(const flow *f, int l, int b);
bool is_header(const flow *f, int b);
/* Whether each pass through `from` leads to the later block `to`, in the same turn of their loop. */
bool always_reaches(const flow *f, int from, int to);
/* Where a __shared__ array lies among the kernel's own. Dynamic ones, and NULL, come after the rest. */
int shared_offset_of(const flow *f, LLVMValueRef array);
/* The operand of a branch's condition, or -1. */
int branch_condition(const flow *f, int b);

#endif
