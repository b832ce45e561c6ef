/* Finds the arithmetic that ptxas may compute again near a distant use, before it has finished contracting.
 *
 * It does that for an expression of sums and products whose result only other blocks want, if every input is
 * fixed or outlives a block anyway. The new expression has its own copy of each product. So a sum can take a
 * product that has other uses, and the sums that stay behind lose a use that was in their way. */
#include "frontend/contraction/pairer.h"

static bool is_in_expressions(LLVMValueRef value) {
  return arithmetic_of(value).operation || ir_opcode(value) == LLVMBitCast || ir_opcode(value) == LLVMFAdd ||
         ir_opcode(value) == LLVMFSub || ir_name_in(ir_callee_name(value), "llvm.fma llvm.fabs");
}

/* Into several blocks, which all read its operands. */
static bool is_expanded(LLVMValueRef instruction) {
  size_t length;
  LLVMValueRef code = ir_called_asm(instruction);
  const char *name = code ? LLVMGetInlineAsmAsmString(code, &length) : ir_callee_name(instruction);
  return ir_opcode(instruction) == LLVMFDiv || ir_name_in(name, "llvm.sqrt div rcp sqrt rsqrt.approx.f64");
}

static bool outlives_block(const ptxas_blocks *blocks, LLVMValueRef origin, LLVMValueRef value) {
  IR_EACH_USE (use, value) {
    LLVMValueRef user = LLVMGetUser(use);
    if (ir_opcode(user) == LLVMBitCast
            ? outlives_block(blocks, origin, user)
            : LLVMIsAPHINode(user) || is_expanded(user) || !ptxas_blocks_share(blocks, origin, user))
      return true;
  }
  return false;
}

static bool costs_nothing(const ptxas_blocks *blocks, LLVMValueRef input) {
  input = arithmetic_without_casts(input);
  return !LLVMIsAInstruction(input) || LLVMIsAPHINode(input) || arithmetic_is_fixed(input, "", true) ||
         outlives_block(blocks, input, input);
}

/* Appends the block of each use. That of a phi's use is the one that the value comes from. */
static void add_use_blocks(const ptxas_blocks *blocks, LLVMValueRef value, int_list *numbers) {
  IR_EACH_USE (use, value) {
    LLVMValueRef user = LLVMGetUser(use), place = user;
    for (unsigned i = 0; LLVMIsAPHINode(user) && i < LLVMCountIncoming(user); i++)
      if (LLVMGetOperandUse(user, i) == use)
        place = LLVMGetBasicBlockTerminator(LLVMGetIncomingBlock(user, i));
    if (ir_opcode(user) == LLVMBitCast)
      add_use_blocks(blocks, user, numbers);
    else
      PUSH(*numbers, ptxas_blocks_number(blocks, place));
  }
}

bool sinking_has_distant_uses(const ptxas_blocks *blocks, LLVMValueRef value, bool besides_near_ones) {
  int own = ptxas_blocks_number(blocks, value), common = 0;
  int_list numbers = {0};
  bool far = true;
  add_use_blocks(blocks, value, &numbers);
  for (int i = 0; i < numbers.count; i++) {
    if (besides_near_ones && numbers.at[i] == own) continue;
    far &= blocks->dominators.at[numbers.at[i]] > own;
    common = ptxas_blocks_common_dominator(blocks, common, numbers.at[i]);
  }
  return far && common > own;
}

void sinking_find(pairer *p) {
  const ptxas_blocks *blocks = &p->blocks;
  for (int i = 0; i < blocks->instructions.count; i++) {
    LLVMValueRef instruction = blocks->instructions.at[i];
    bool is_repeatable = is_in_expressions(instruction);
    for (int k = 0; is_repeatable && k < LLVMGetNumOperands(instruction); k++) {
      LLVMValueRef input = LLVMGetOperand(instruction, k);
      is_repeatable = ir_map_get(p->repeatable, input) || costs_nothing(blocks, input);
    }
    if (is_repeatable) ir_map_put(&p->repeatable, instruction, instruction);
  }
  for (int i = blocks->instructions.count - 1; i >= 0; i--) {
    LLVMValueRef instruction = blocks->instructions.at[i];
    if (!ir_map_get(p->repeatable, instruction)) continue;
    bool is_repeated = sinking_has_distant_uses(blocks, instruction, false);
    IR_EACH_USE (use, instruction) is_repeated = is_repeated || ir_map_get(p->repeated, LLVMGetUser(use));
    if (is_repeated) ir_map_put(&p->repeated, instruction, instruction);
  }
}
