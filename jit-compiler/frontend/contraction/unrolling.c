/* Unrolls loops so that every way in which ptxas may unroll them is there to be seen. The result is never
 * run, and does not compute the same.
 *
 * However far a loop is unrolled, a copy of its body is the first, the last or neither. So each loop that
 * ptxas can count is made to take three turns, and unrolled whole. If its count is constant, the turns join
 * the code around them, and their counter is a constant. If not, ptxas unrolls only a single block, and tests
 * the count on the way in and out, so the turns are walled off.
 *
 * A loop that tests at its top gets a copy of that block in front of it and at its bottom. */
#include "frontend/contraction/contraction.h"

enum { TURNS = 3, DEEPEST_COUNTER = 4 };

typedef struct loop {
  LLVMValueRef entry, latch; /* the two branches to the header */
  LLVMBasicBlockRef header;
} loop;
typedef LIST(loop) loop_list;

static void add_loop(loop_list *loops, LLVMValueRef latch, LLVMBasicBlockRef header) {
  LLVMUseRef first = LLVMGetFirstUse(LLVMBasicBlockAsValue(header)), second = LLVMGetNextUse(first);
  if (!second || LLVMGetNextUse(second)) return;
  LLVMValueRef entry = LLVMGetUser(LLVMGetUser(first) == latch ? second : first);
  if (entry != latch) PUSH(*loops, (loop){.entry = entry, .latch = latch, .header = header});
}

/* By the edges that lead back. */
static loop_list find_loops(const ptxas_blocks *blocks) {
  ir_map *passed = NULL;
  loop_list loops = {0};
  for (int i = 0; i < blocks->instructions.count; i++) {
    LLVMValueRef end = LLVMIsATerminatorInst(blocks->instructions.at[i]);
    if (end) ir_map_put(&passed, LLVMGetInstructionParent(end), end);
    for (unsigned k = 0; end && k < LLVMGetNumSuccessors(end); k++)
      if (ir_map_get(passed, LLVMGetSuccessor(end, k))) add_loop(&loops, end, LLVMGetSuccessor(end, k));
  }
  ir_map_free(&passed);
  return loops;
}

static LLVMValueRef incoming(LLVMValueRef phi, LLVMValueRef branch) {
  return LLVMGetIncomingValue(phi, LLVMGetIncomingBlock(phi, 0) != LLVMGetInstructionParent(branch));
}

/* The header's phi that `value` comes from by integer arithmetic with constants, or NULL. */
static LLVMValueRef counter_behind(const loop *l, LLVMValueRef value) {
  for (int depth = 0; depth < DEEPEST_COUNTER && ir_kind(value) == LLVMIntegerTypeKind; depth++) {
    if (LLVMIsAPHINode(value)) return LLVMGetInstructionParent(value) == l->header ? value : NULL;
    bool binary = LLVMIsABinaryOperator(value);
    if (binary && LLVMIsAConstant(LLVMGetOperand(value, 0)))
      value = LLVMGetOperand(value, 1);
    else if (binary ? LLVMIsAConstant(LLVMGetOperand(value, 1)) : LLVMIsACastInst(value))
      value = LLVMGetOperand(value, 0);
    else
      break;
  }
  return NULL;
}

/* What `value` is a constant distance from; NULL for a constant. */
static LLVMValueRef base_of(LLVMValueRef value) {
  while (ir_opcode(value) == LLVMAdd && LLVMIsAConstant(LLVMGetOperand(value, 1)))
    value = LLVMGetOperand(value, 0);
  return LLVMIsAConstant(value) ? NULL : value;
}

static enum count { UNCOUNTED, VARIABLE, CONSTANT } count_of(const loop *l) {
  LLVMValueRef test = LLVMGetCondition(l->latch);
  if (ir_opcode(test) == LLVMXor) test = LLVMGetOperand(test, 0);
  for (int side = 0; side < 2 && LLVMIsAICmpInst(test); side++) {
    LLVMValueRef counter = counter_behind(l, LLVMGetOperand(test, side));
    if (counter && counter_behind(l, incoming(counter, l->latch)) == counter)
      return base_of(incoming(counter, l->entry)) == base_of(LLVMGetOperand(test, !side)) ? CONSTANT
                                                                                          : VARIABLE;
  }
  return UNCOUNTED;
}

/* Hides what the phis of `block` get from `branch`. */
static void wall_off(ir_builder *e, LLVMValueRef branch, LLVMBasicBlockRef block) {
  ir_before(e, branch);
  LLVMValueRef unknown = ir_call_ptx(e, "unknown", e->i32, NULL, 0), phi = LLVMGetFirstInstruction(block);
  for (; LLVMIsAPHINode(phi); phi = LLVMGetNextInstruction(phi))
    for (unsigned i = 0; i < LLVMCountIncoming(phi); i++)
      if (LLVMGetIncomingBlock(phi, i) == LLVMGetInstructionParent(branch))
        LLVMSetOperand(
            phi, i,
            ir_call_ptx(e, "hide", LLVMTypeOf(phi), IR_VALUES(LLVMGetIncomingValue(phi, i), unknown)));
  ir_before(e, LLVMGetNumSuccessors(branch) == 1 ? branch : phi);
  ptxas_blocks_split(e);
}

static void take_fixed_turns(ir_builder *e, const loop *l) {
  ir_before(e, ir_first(ir_function_of(l->latch)));
  LLVMValueRef slot = LLVMBuildAlloca(e->b, e->i32, "");
  ir_before(e, l->entry);
  LLVMBuildStore(e->b, ir_int(e->i32, 0), slot);
  ir_before(e, l->latch);
  LLVMValueRef turns = LLVMBuildAdd(e->b, LLVMBuildLoad2(e->b, e->i32, slot, ""), ir_int(e->i32, 1), "");
  LLVMBuildStore(e->b, turns, slot);
  LLVMIntPredicate test = LLVMGetSuccessor(l->latch, 0) == l->header ? LLVMIntNE : LLVMIntEQ;
  LLVMSetCondition(l->latch, LLVMBuildICmp(e->b, test, turns, ir_int(e->i32, TURNS), ""));
}

static void prepare_loops(ir_builder *e, LLVMValueRef function, bool wholly) {
  ptxas_blocks blocks = ptxas_blocks_of(function, true);
  loop_list loops = find_loops(&blocks);
  EACH (l, loops) {
    bool tests_at_bottom = LLVMGetNumSuccessors(l->latch) == 2;
    enum count count = tests_at_bottom ? count_of(l) : UNCOUNTED;
    if (count == VARIABLE && !ptxas_blocks_share(&blocks, LLVMGetFirstInstruction(l->header), l->latch))
      count = UNCOUNTED;
    if (count == VARIABLE || (count == CONSTANT && !wholly)) {
      wall_off(e, l->entry, l->header);
      wall_off(e, l->latch, LLVMGetSuccessor(l->latch, LLVMGetSuccessor(l->latch, 0) == l->header));
    }
    if (count != UNCOUNTED) take_fixed_turns(e, l);
    if (count != UNCOUNTED || !tests_at_bottom) ir_set_unroll_count(l->latch, TURNS);
  }
  ptxas_blocks_free(&blocks);
}

bool unrolling_finds_loop(LLVMValueRef function) {
  ptxas_blocks blocks = ptxas_blocks_of(function, true);
  loop_list loops = find_loops(&blocks);
  bool any = loops.count;
  ptxas_blocks_free(&blocks);
  return any;
}

kf_status unrolling_imitate(kfjit *jit, ir_builder *e, bool wholly) {
  KF_TRY(kfjit_run_passes(jit, e->ir, "function(loop(loop-rotate))"));
  IR_EACH_FUNCTION (function, e->ir)
    if (!LLVMIsDeclaration(function)) prepare_loops(e, function, wholly);
  return kfjit_run_passes(jit, e->ir, "function(mem2reg,loop-unroll<O2;no-partial;no-runtime;no-peeling>)");
}
