/* Rolls nvcc's unrolled loops up again, so that analysis sees one access where the source has one.
 *
 * nvcc turns a loop of T trips into two, in either order: one that does K trips at a time, and a single one
 * for the other T & (K - 1). A copy of the route through the single loop, with T trips, is the candidate, and
 * induction.c proves that it does the same as the pair.
 *
 * It does so only within bounds. nvcc lets a pointer walk where the source extends a 32-bit index, which is
 * the same unless the index wraps; and the guards and exit tests take many forms. So the pair stays, and a
 * test of the bounds chooses between it and the copy. The test is arithmetic on parameters and ids, which
 * analysis decides for each launch, so a fused kernel has neither the test nor the pair. Where it would
 * depend on data, there is no copy. Unfused code never has one. */
#include "frontend/reroll/reroll.h"

enum { LARGEST_FACTOR = 32, LONGEST_ROUTE = 8 };

static LLVMValueRef end_of(LLVMBasicBlockRef block) { return LLVMGetBasicBlockTerminator(block); }

static unsigned count_predecessors(LLVMBasicBlockRef block) {
  unsigned count = 0;
  IR_EACH_USE (use, LLVMBasicBlockAsValue(block)) count++;
  return count;
}

static bool forks(LLVMBasicBlockRef block) {
  return LLVMIsABranchInst(end_of(block)) && LLVMIsConditional(end_of(block));
}

/* The first block from `block` on that has other predecessors or successors. */
static LLVMBasicBlockRef follow(route *passed, LLVMBasicBlockRef block) {
  while (passed->count < LONGEST_ROUTE && count_predecessors(block) == 1 &&
         LLVMGetNumSuccessors(end_of(block)) == 1) {
    PUSH(*passed, block);
    block = LLVMGetSuccessor(end_of(block), 0);
  }
  return block;
}

/* Matches a guard and its one-block loop, and returns the block where their paths meet. */
static LLVMBasicBlockRef match_guarded_loop(guarded_loop *it, LLVMBasicBlockRef guard) {
  for (unsigned side = 0; side < 2 && forks(guard); side++) {
    *it = (guarded_loop){.guard = guard, .enters_if = !side};
    LLVMBasicBlockRef loop = it->loop = follow(&it->entered, LLVMGetSuccessor(end_of(guard), side));
    if (loop == guard || !forks(loop) || count_predecessors(loop) != 2) continue;
    unsigned leaves = LLVMGetSuccessor(end_of(loop), 0) == loop;
    PUSH(it->entered, loop);
    LLVMBasicBlockRef meeting = follow(&it->entered, LLVMGetSuccessor(end_of(loop), leaves));
    if (LLVMGetSuccessor(end_of(loop), !leaves) == loop && meeting != guard &&
        meeting == follow(&it->skipped, LLVMGetSuccessor(end_of(guard), !side)))
      return meeting;
  }
  return NULL;
}

static bool has_block(const route *blocks, LLVMBasicBlockRef block) {
  EACH (it, *blocks)
    if (*it == block) return true;
  return false;
}

bool reroll_is_inside(const loop_pair *pair, LLVMValueRef value) {
  LLVMBasicBlockRef block = LLVMIsAInstruction(value) ? LLVMGetInstructionParent(value) : NULL;
  return has_block(&pair->blocks, block) || has_block(&pair->rolled, block);
}

static int length_of(LLVMBasicBlockRef block) {
  int length = 0;
  IR_EACH (instruction, LLVMGetFirstInstruction(block), LLVMGetNextInstruction) length++;
  return length;
}

static bool match_pair(loop_pair *pair, LLVMBasicBlockRef first) {
  LLVMBasicBlockRef middle = match_guarded_loop(&pair->loops[0], first);
  if (!middle || count_predecessors(middle) != 2) return false;
  pair->exit = match_guarded_loop(&pair->loops[1], middle);
  for (int i = 0; i < 2; i++) {
    if (i) PUSH(pair->blocks, middle);
    EACH (block, pair->loops[i].entered) PUSH(pair->blocks, *block);
    EACH (block, pair->loops[i].skipped) PUSH(pair->blocks, *block);
  }
  if (!pair->exit || pair->exit == first || has_block(&pair->blocks, pair->exit)) return false;
  pair->single = length_of(pair->loops[1].loop) < length_of(pair->loops[0].loop);
  return true;
}

#define EACH_INSIDE(instruction, pair)                                                                       \
  EACH (instruction##_block, (pair)->blocks)                                                                 \
    IR_EACH (instruction, LLVMGetFirstInstruction(*instruction##_block), LLVMGetNextInstruction)

/* Moves invariant index arithmetic to the first guard, where the test and the copy can use it too. */
static void hoist(ir_builder *e, const loop_pair *pair) {
  EACH_INSIDE (instruction, pair) {
    bool invariant = !LLVMIsAPHINode(instruction);
    for (int i = 0; i < LLVMGetNumOperands(instruction); i++)
      invariant &= !reroll_is_inside(pair, LLVMGetOperand(instruction, i));
    if (!invariant || !(LLVMIsAGetElementPtrInst(instruction) || reroll_is_index(instruction))) continue;
    LLVMInstructionRemoveFromParent(instruction);
    ir_before(e, end_of(pair->loops[0].guard));
    LLVMInsertIntoBuilder(e->b, instruction);
    kfjit_drop_flags(e, instruction);
  }
}

/* Results must leave through the exit's phis, where they are compared. */
static bool is_closed(const loop_pair *pair) {
  EACH_INSIDE (value, pair) {
    IR_EACH_USE (use, value) {
      LLVMValueRef user = LLVMGetUser(use);
      if (reroll_is_inside(pair, user)) continue;
      if (!LLVMIsAPHINode(user) || LLVMGetInstructionParent(user) != pair->exit) return false;
      for (unsigned i = 0; i < LLVMCountIncoming(user); i++)
        if (LLVMGetIncomingValue(user, i) == value &&
            !has_block(&pair->blocks, LLVMGetIncomingBlock(user, i)))
          return false;
    }
  }
  for (int i = 0; i < 2; i++) {
    LLVMValueRef condition = LLVMGetCondition(end_of(pair->loops[i].guard));
    if (reroll_is_inside(pair, condition) || !reroll_is_index(condition)) return false;
  }
  return true;
}

static LLVMValueRef copy_of(const loop_pair *pair, LLVMValueRef value) {
  LLVMValueRef copy = ir_map_get(pair->copies, value);
  return copy ? copy : value;
}

/* Appends the block at the builder, entered from `from`. A loop's phis get only their first values. */
static void copy_block(ir_builder *e, loop_pair *pair, LLVMBasicBlockRef from, LLVMBasicBlockRef block) {
  LLVMBasicBlockRef into = LLVMGetInsertBlock(e->b);
  for (LLVMValueRef it = LLVMGetFirstInstruction(block); it != end_of(block);
       it = LLVMGetNextInstruction(it)) {
    LLVMValueRef copy;
    if (LLVMIsAPHINode(it)) {
      LLVMValueRef start = copy = copy_of(pair, ir_incoming_value(it, from));
      if (into == pair->rolled.at[ROLLED])
        LLVMAddIncoming(copy = LLVMBuildPhi(e->b, LLVMTypeOf(it), ""), &start,
                        &pair->rolled.at[BEFORE_ROLLED], 1);
    } else if (block == pair->exit) {
      break;
    } else {
      copy = LLVMInstructionClone(it);
      for (int i = 0; i < LLVMGetNumOperands(it); i++)
        LLVMSetOperand(copy, i, copy_of(pair, LLVMGetOperand(it, i)));
      LLVMInsertIntoBuilder(e->b, copy);
      /* They were facts about a loop of few trips. */
      copy = kfjit_drop_flags(e, copy);
      LLVMPositionBuilderAtEnd(e->b, into);
    }
    ir_map_put(&pair->copies, it, copy);
  }
}

static void copy_loop(ir_builder *e, loop_pair *pair, LLVMBasicBlockRef from, LLVMBasicBlockRef loop) {
  LLVMBasicBlockRef *rolled = pair->rolled.at;
  LLVMBuildBr(e->b, rolled[ROLLED]);
  LLVMPositionBuilderAtEnd(e->b, rolled[ROLLED]);
  LLVMValueRef left = LLVMBuildPhi(e->b, LLVMTypeOf(pair->trips), "");
  copy_block(e, pair, from, loop);
  for (LLVMValueRef phi = LLVMGetFirstInstruction(loop); LLVMIsAPHINode(phi);
       phi = LLVMGetNextInstruction(phi))
    LLVMAddIncoming(copy_of(pair, phi), (LLVMValueRef[]){copy_of(pair, ir_incoming_value(phi, loop))},
                    &rolled[ROLLED], 1);
  LLVMValueRef fewer = LLVMBuildAdd(e->b, left, ir_int(LLVMTypeOf(left), -1), "");
  LLVMAddIncoming(left, (LLVMValueRef[]){pair->trips, fewer}, rolled, 2);
  LLVMBuildCondBr(e->b, LLVMBuildIsNull(e->b, fewer, ""), rolled[AFTER_ROLLED], rolled[ROLLED]);
  LLVMPositionBuilderAtEnd(e->b, rolled[AFTER_ROLLED]);
}

/* Nothing leads to the copy yet, and it leads nowhere. */
static void make_copy(ir_builder *e, loop_pair *pair) {
  pair->rolled = (route){0};
  for (int i = BEFORE_ROLLED; i <= AFTER_ROLLED; i++)
    PUSH(pair->rolled, LLVMInsertBasicBlockInContext(e->llvm, pair->loops[0].entered.at[0], ""));
  LLVMPositionBuilderAtEnd(e->b, pair->rolled.at[BEFORE_ROLLED]);
  LLVMBasicBlockRef from = pair->loops[0].guard;
  for (int i = 0; i < 2; i++) {
    const guarded_loop *it = &pair->loops[i];
    EACH (block, *(i == pair->single ? &it->entered : &it->skipped)) {
      (*block == it->loop ? copy_loop : copy_block)(e, pair, from, *block);
      from = *block;
    }
    copy_block(e, pair, from, i ? pair->exit : pair->loops[1].guard);
    from = pair->loops[1].guard;
  }
  LLVMBuildUnreachable(e->b);
}

/* Each condition has a branch of its own, so that analysis decides it within those before it. */
static void go_on_if(ir_builder *e, const loop_pair *pair, LLVMValueRef condition) {
  LLVMBasicBlockRef guard = pair->loops[0].guard, next = LLVMInsertBasicBlockInContext(e->llvm, guard, "");
  LLVMBuildCondBr(e->b, condition, next, guard);
  LLVMPositionBuilderAtEnd(e->b, next);
}

static void build_test(ir_builder *e, const proof *p) {
  const loop_pair *pair = p->pair;
  EACH (it, p->bounds) {
    LLVMValueRef value = poly_build(e, &p->algebra, it->value);
    LLVMValueRef from_low = LLVMBuildICmp(e->b, LLVMIntSGE, value, ir_int(e->i64, it->low), "");
    go_on_if(e, pair,
             LLVMBuildAnd(e->b, from_low,
                          LLVMBuildICmp(e->b, LLVMIntSLE, value, ir_int(e->i64, it->high), ""), ""));
  }
  for (int i = 0; i < 2; i++) {
    const guarded_loop *it = &pair->loops[i];
    LLVMValueRef runs = i == pair->single ? LLVMBuildIsNotNull(e->b, pair->remainder, "")
                                          : LLVMBuildICmp(e->b, LLVMIntUGE, pair->trips,
                                                          ir_int(LLVMTypeOf(pair->trips), pair->factor), "");
    LLVMValueRef differs = LLVMBuildXor(e->b, LLVMGetCondition(end_of(it->guard)), runs, "");
    go_on_if(e, pair, it->enters_if ? LLVMBuildNot(e->b, differs, "") : differs);
  }
}

static void connect_copy(ir_builder *e, const proof *p) {
  const loop_pair *pair = p->pair;
  LLVMBasicBlockRef last = pair->rolled.at[AFTER_ROLLED], guard = pair->loops[0].guard;
  ir_before(e, end_of(last));
  ir_replace(end_of(last), LLVMBuildBr(e->b, pair->exit));
  for (LLVMValueRef phi = LLVMGetFirstInstruction(pair->exit); LLVMIsAPHINode(phi);
       phi = LLVMGetNextInstruction(phi))
    LLVMAddIncoming(phi, (LLVMValueRef[]){copy_of(pair, phi)}, &last, 1);
  ir_split_before(e, end_of(guard));
  build_test(e, p);
  LLVMBuildBr(e->b, pair->rolled.at[BEFORE_ROLLED]);
}

/* A proof without bounds on the extensions is tried first, since its test is shorter and holds more often. */
static bool try_remainder(ir_builder *e, loop_pair *pair, LLVMValueRef remainder) {
  LLVMValueRef mask =
      ir_opcode(remainder) == LLVMAnd ? LLVMIsAConstantInt(LLVMGetOperand(remainder, 1)) : NULL;
  if (!mask || reroll_is_inside(pair, remainder) || !reroll_is_index(remainder)) return false;
  uint64_t factor = LLVMConstIntGetZExtValue(mask) + 1;
  if (factor < 2 || factor > LARGEST_FACTOR || factor & (factor - 1) || reroll_width(mask) < 16) return false;
  pair->factor = (int64_t)factor, pair->remainder = remainder, pair->trips = LLVMGetOperand(remainder, 0);
  ir_before(e, end_of(pair->loops[0].guard));
  pair->quotient = LLVMBuildLShr(e->b, pair->trips, ir_int(LLVMTypeOf(mask), __builtin_ctzll(factor)), "");
  make_copy(e, pair);
  bool proved = false;
  for (int extends_sums = 0; extends_sums < 2 && !proved; extends_sums++) {
    proof p = {.pair = pair, .extends_sums = extends_sums};
    proved = reroll_prove(&p);
    if (proved) connect_copy(e, &p);
    algebra_destroy(&p.algebra);
  }
  ir_map_free(&pair->copies);
  return proved;
}

/* The remainder is where the single loop's counter starts, or not far from it. */
static bool search_remainder(ir_builder *e, loop_pair *pair, LLVMValueRef value, int depth) {
  enum { DEEPEST = 3 };
  if (try_remainder(e, pair, value)) return true;
  for (int i = 0; depth < DEEPEST && LLVMIsAInstruction(value) && !LLVMIsAPHINode(value) &&
                  i < LLVMGetNumOperands(value);
       i++)
    if (search_remainder(e, pair, LLVMGetOperand(value, i), depth + 1)) return true;
  return false;
}

static void reroll(ir_builder *e, loop_pair *pair) {
  hoist(e, pair);
  const guarded_loop *single = &pair->loops[pair->single];
  if (!is_closed(pair) || search_remainder(e, pair, LLVMGetCondition(end_of(single->guard)), 0)) return;
  for (LLVMValueRef phi = LLVMGetFirstInstruction(single->loop); LLVMIsAPHINode(phi);
       phi = LLVMGetNextInstruction(phi))
    if (search_remainder(e, pair, LLVMGetIncomingValue(phi, LLVMGetIncomingBlock(phi, 0) == single->loop), 0))
      return;
}

/* A copy that was not proved is left unreachable. */
void kfjit_reroll_loops(LLVMModuleRef ir) {
  ir_builder e = ir_builder_create(ir);
  IR_EACH_FUNCTION (function, ir) {
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
      loop_pair pair = {0};
      if (match_pair(&pair, block)) reroll(&e, &pair);
    }
  }
}
