/* Numbers the blocks in reverse postorder, finds each loop by walking back from its latch, and numbers them
 * again so that every loop is one range. Membership in a loop is then a comparison, and a dominator always
 * comes first. */
#include "analysis/flow.h"

#include <llvm-c/Target.h>
#include <string.h>
#include <xxhash.h>

enum { MOST_NODES = 50000, MOST_BLOCKS = 4000, MOST_TWIN_NODES = 400 };

static const struct {
  const char *prefix;
  role role;
} known_calls[] = {
    {"llvm.nvvm.read.ptx.sreg.tid.", ROLE_THREAD_INDEX},
    {"llvm.nvvm.read.ptx.sreg.ctaid.", ROLE_BLOCK_INDEX},
    {"llvm.nvvm.read.ptx.sreg.ntid.", ROLE_BLOCK_SIZE},
    {"llvm.nvvm.read.ptx.sreg.nctaid.", ROLE_GRID_SIZE},
    {"llvm.nvvm.read.ptx.sreg.dynamic_smem_size", ROLE_SHARED_SIZE},
    {"llvm.nvvm.read.ptx.sreg.lane", ROLE_LANE},
    {"llvm.nvvm.shfl.sync.", ROLE_WARP_OPERATION},
    {"llvm.nvvm.vote.", ROLE_WARP_OPERATION},
    {"llvm.nvvm.match.", ROLE_WARP_OPERATION},
    {"llvm.nvvm.redux.sync.", ROLE_WARP_OPERATION},
    {"llvm.nvvm.activemask", ROLE_WARP_OPERATION},
    {"llvm.nvvm.bar.warp.sync", ROLE_WARP_OPERATION},
    {"llvm.nvvm.barrier.cta.", ROLE_BARRIER},
    {"llvm.trap", ROLE_TRAP},
    {"__assertfail", ROLE_TRAP},
    {"llvm.assume", ROLE_HINT},
    {"llvm.lifetime.", ROLE_HINT},
    {"llvm.experimental.noalias.", ROLE_HINT},
    {"llvm.memcpy.", ROLE_COPY},
    {"llvm.memmove.", ROLE_COPY},
    {"llvm.memset.", ROLE_FILL},
};

static void classify_call(node *n) {
  LLVMValueRef callee = LLVMGetCalledValue(n->value);
  n->role = ROLE_PURE_CALL;
  if (LLVMIsAInlineAsm(callee)) return;
  size_t length = 0;
  n->callee = LLVMGetValueName2(callee, &length);
  for (size_t i = 0; i < KF_COUNT(known_calls); i++)
    if (calls(n, known_calls[i].prefix)) n->role = known_calls[i].role;
  if (n->role >= ROLE_THREAD_INDEX && n->role <= ROLE_GRID_SIZE) n->axis = n->callee[length - 1] - 'x';
  if (n->role == ROLE_BARRIER && strstr(n->callee, ".count")) refuse("it has a barrier for part of a block");
  bool is_pure = LLVMIsAFunction(callee) && ir_touches_no_memory(callee) && !strstr(n->callee, ".sreg.");
  if (n->axis < 0 || (n->role == ROLE_PURE_CALL && !is_pure)) refuse(scope_format("it calls %s", n->callee));
}

static int *index_slot(LLVMValueRef value) {
  void **slot = MEMO((intptr_t)value);
  if (!*slot) *slot = CLONE(&(int){-1});
  return *slot;
}

static int *block_slot(LLVMBasicBlockRef ir) { return index_slot(LLVMBasicBlockAsValue(ir)); }

typedef LIST(LLVMBasicBlockRef) block_order;

static void visit_in_postorder(LLVMBasicBlockRef ir, block_order *order) {
  if (*block_slot(ir) != -1) return;
  *block_slot(ir) = 0;
  LLVMValueRef terminator = LLVMGetBasicBlockTerminator(ir);
  for (unsigned i = LLVMGetNumSuccessors(terminator); i--;)
    visit_in_postorder(LLVMGetSuccessor(terminator, i), order);
  PUSH(*order, ir);
}

/* Numbers the blocks in `order`, and finds their edges and loops. Loops are right only in their membership
 * until the order keeps each together. */
static void link_blocks(flow *f, block_order order) {
  f->blocks.at = NEW(block, f->blocks.count = order.count);
  f->loops.count = 0;
  for (int b = 0; b < order.count; b++) {
    *block_slot(order.at[b]) = b;
    f->blocks.at[b] = (block){.successor = {-1, -1}, .loop = -1};
  }
  for (int b = 0; b < order.count; b++) {
    LLVMValueRef terminator = LLVMGetBasicBlockTerminator(order.at[b]);
    f->blocks.at[b].returns = LLVMIsAReturnInst(terminator);
    if (LLVMIsASwitchInst(terminator)) refuse("it has a switch that was not lowered");
    for (unsigned i = 0; i < LLVMGetNumSuccessors(terminator); i++) {
      int next = *block_slot(LLVMGetSuccessor(terminator, i));
      if (next == f->blocks.at[b].successor[0]) continue;
      f->blocks.at[b].successor[i] = next;
      PUSH(f->blocks.at[next].predecessors, b);
    }
  }
  for (int header = 0; header < order.count; header++) {
    int_list from = f->blocks.at[header].predecessors, work = {0};
    if (!from.count || from.at[from.count - 1] < header) continue;
    if (from.count != 2) refuse("it has a loop with several entries");
    int parent = f->blocks.at[header].loop, self = f->loops.count;
    loop found = {.header = header,
                  .end = header + 1,
                  .latch = from.at[1],
                  .parent = parent,
                  .depth = loop_depth(f, parent) + 1};
    f->blocks.at[header].loop = self;
    PUSH(work, found.latch);
    for (int i = 0; i < work.count; i++) {
      block *member = &f->blocks.at[work.at[i]];
      if (work.at[i] < header) refuse("it has a loop with several entries");
      if (member->loop == self) continue;
      member->loop = self;
      found.end = MAX(found.end, work.at[i] + 1);
      EACH (before, member->predecessors) PUSH(work, *before);
    }
    PUSH(f->loops, found);
  }
}

static void gather_loop(const flow *f, int l, block_order from, block_order *to) {
  for (int b = l < 0 ? 0 : f->loops.at[l].header; b < from.count; b++) {
    int inner = f->blocks.at[b].loop;
    if (inner == l)
      PUSH(*to, from.at[b]);
    else if (is_header(f, b) && f->loops.at[inner].parent == l)
      gather_loop(f, inner, from, to);
  }
}

static void find_dominators(flow *f) {
  for (int b = 1; b < f->blocks.count; b++) {
    int common = f->blocks.at[b].predecessors.at[0];
    EACH (from, f->blocks.at[b].predecessors) {
      for (int other = *from; *from < b && other != common;)
        if (other > common)
          other = f->blocks.at[other].dominator;
        else
          common = f->blocks.at[common].dominator;
    }
    f->blocks.at[b].dominator = common;
  }
}

static void note_shared_array(flow *f, LLVMValueRef operand) {
  if (!LLVMIsAGlobalVariable(operand) || ir_space(operand) != IR_SHARED) return;
  EACH (known, f->shared_arrays)
    if (*known == operand) return;
  if (LLVMGetAlignment(operand) > SHARED_ALIGNMENT)
    refuse("it needs shared memory aligned to more than 16 bytes");
  PUSH(f->shared_arrays, operand);
  f->rigid = true;
}

static void link_node(flow *f, node *n) {
  if (n->opcode == LLVMCall) classify_call(n);
  if (n->opcode == LLVMFence) refuse("it has a memory fence, so it may wait on other blocks");
  f->rigid |= n->role == ROLE_LANE || n->role == ROLE_WARP_OPERATION || n->role == ROLE_BARRIER;
  f->has_stack |= n->opcode == LLVMAlloca;
  f->lockstep |= strstr(n->callee, "activemask") || (n->opcode == LLVMLoad && LLVMGetVolatile(n->value));
  int count = LLVMGetNumOperands(n->value);
  for (int i = 0; i < count; i++) {
    LLVMValueRef operand = LLVMGetOperand(n->value, i);
    PUSH(n->operands, LLVMIsAInstruction(operand) || LLVMIsAArgument(operand) ? *index_slot(operand) : -1);
    note_shared_array(f, operand);
  }
  if (n->opcode != LLVMPHI) return;
  n->incoming = NEW(int, count);
  for (int i = 0; i < count; i++) n->incoming[i] = *block_slot(LLVMGetIncomingBlock(n->value, i));
}

static void add_node(flow *f, node n) {
  if (f->nodes.count == MOST_NODES) refuse("it is too large to analyze");
  *index_slot(n.value) = f->nodes.count;
  n.callee = "";
  PUSH(f->nodes, n);
}

static void build_flow(void *context) {
  flow *f = context;
  LLVMValueRef body = kfjit_body(f->kernel);
  if (LLVMCountBasicBlocks(body) > MOST_BLOCKS) refuse("it is too large to analyze");
  block_order backward = {0}, forward = {0}, order = {0};
  visit_in_postorder(LLVMGetEntryBasicBlock(body), &backward);
  for (int i = backward.count; i--;) PUSH(forward, backward.at[i]);
  link_blocks(f, forward);
  gather_loop(f, -1, forward, &order);
  link_blocks(f, order);
  find_dominators(f);

  for (unsigned i = 0; i < f->kernel->field_count; i++)
    add_node(f, (node){.value = LLVMGetParam(body, i), .role = ROLE_FIELD});
  for (int b = 0; b < order.count; b++) {
    f->blocks.at[b].first = f->nodes.count;
    for (LLVMValueRef i = LLVMGetFirstInstruction(order.at[b]); i; i = LLVMGetNextInstruction(i))
      add_node(f, (node){.value = i, .opcode = LLVMGetInstructionOpcode(i), .block = b});
    f->blocks.at[b].end = f->nodes.count;
  }
  EACH (n, f->nodes)
    if (n->opcode) link_node(f, n);
}

/* Two variables may have one name, and two pieces of metadata one number, so a body with either has no twin.
 */
static const kfjit_kernel *find_first_twin(const kfjit_kernel *kernel) {
  LLVMValueRef body = kfjit_body(kernel);
  int size = 0;
  IR_EACH_INSTRUCTION (it, body) {
    if (++size > MOST_TWIN_NODES || LLVMHasMetadata(it)) return kernel;
    for (int i = 0; i < LLVMGetNumOperands(it); i++)
      if (LLVMIsAGlobalVariable(LLVMGetOperand(it, i))) return kernel;
  }
  char *text = LLVMPrintValueToString(body);
  const char *blocks = strstr(text, " {\n");
  XXH128_hash_t hash = XXH3_128bits(blocks, strlen(blocks));
  LLVMDisposeMessage(text);
  return REMEMBERED(kernel, (int64_t)hash.low64, (int64_t)hash.high64,
                    (intptr_t)LLVMGlobalGetValueType(body));
}

const kfjit_kernel *first_twin(const kfjit_kernel *kernel) {
  return kfjit_normal_form(kernel)->unfusable ? kernel
                                              : REMEMBERED(find_first_twin(kernel), (intptr_t)kernel);
}

const flow *flow_of(const kfjit_kernel *kernel) {
  struct outcome {
    flow flow;
    refusal refusal;
  } **known = (struct outcome **)MEMO((intptr_t)kernel);
  if (!*known) {
    *known = CLONE((&(struct outcome){.flow.kernel = kernel}));
    (*known)->refusal = attempt(build_flow, &(*known)->flow);
  }
  if ((*known)->refusal.reason) refuse((*known)->refusal.reason);
  return &(*known)->flow;
}

int common_loop(const flow *f, int l, int b) {
  while (!loop_holds(f, l, b)) l = f->loops.at[l].parent;
  return l;
}

bool is_header(const flow *f, int b) {
  int l = f->blocks.at[b].loop;
  return l >= 0 && f->loops.at[l].header == b;
}

bool always_reaches(const flow *f, int from, int to) {
  bool reached[to - from + 1];
  memset(reached, 0, sizeof reached);
  reached[0] = true;
  for (int b = from; b < to; b++) {
    if (!reached[b - from]) continue;
    if (f->blocks.at[b].returns) return false;
    for (int i = 0; i < 2; i++) {
      int next = f->blocks.at[b].successor[i];
      if (next < 0) continue;
      /* A path that traps leaves no result to keep. */
      if (next > to && f->blocks.at[next].successor[0] < 0 && !f->blocks.at[next].returns) continue;
      if (next > to || next <= from) return false;
      reached[next - from] = true;
    }
  }
  return true;
}

int branch_condition(const flow *f, int b) {
  const block *source = &f->blocks.at[b];
  return source->successor[1] < 0 ? -1 : f->nodes.at[source->end - 1].operands.at[0];
}

int shared_offset_of(const flow *f, LLVMValueRef array) {
  int64_t offset = 0;
  EACH (it, f->shared_arrays) {
    int64_t size = (int64_t)LLVMABISizeOfType(LLVMGetModuleDataLayout(LLVMGetGlobalParent(*it)),
                                              LLVMGlobalGetValueType(*it));
    if (!size || LLVMIsDeclaration(*it)) continue;
    if (*it == array) break;
    offset += round_up(size, SHARED_ALIGNMENT);
  }
  return (int)offset;
}
