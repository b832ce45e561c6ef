/* ptxas works out an approximate instruction on a constant itself, and not as the hardware would. Fusion
 * makes new constants, which would then change a result.
 *
 * So an operand that is a constant at load goes into the instruction's text, where ptxas treats it alike in
 * every kernel and as in nvcc's build. Before lowering, any other operand that ptxas might know is hidden
 * from it.
 *
 * An approximate division also ends in a multiplication that names no rounding, into which ptxas would
 * contract a later one by a power of two. So the quotient is hidden from that. */
#include "frontend/frontend.h"
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { DEEPEST_SEARCH = 12, MOST_OPERANDS = 2 };

/* The text of an approximate instruction that the PTX reader has kept, or NULL. */
static const char *approximation(LLVMValueRef call) {
  if (!ir_called_asm(call) || ir_string_attribute(call, KFJIT_UNKNOWN_PTX)) return NULL;
  size_t length;
  const char *text = LLVMGetInlineAsmAsmString(ir_called_asm(call), &length);
  return strstr(text, ".approx") || strstr(text, ".full") ? text : NULL;
}

static void embed_literals(ir_builder *e, LLVMValueRef call, const char *old) {
  char text[160];
  int length = snprintf(text, sizeof text, "%.*s $0", (int)strcspn(old, " "), old);
  unsigned total = LLVMGetNumArgOperands(call), count = 0;
  LLVMValueRef inputs[MOST_OPERANDS];
  for (unsigned i = 0; i < total && total <= MOST_OPERANDS; i++) {
    LLVMValueRef input = LLVMGetOperand(call, i);
    bool single = LLVMTypeOf(input) == e->f32;
    if (LLVMIsAConstantFP(input))
      length +=
          sprintf(text + length, ", 0%c%0*" PRIX64, single ? 'f' : 'd', single ? 8 : 16,
                  (uint64_t)LLVMConstIntGetZExtValue(LLVMConstBitCast(input, single ? e->i32 : e->i64)));
    else
      inputs[count++] = input, length += sprintf(text + length, ", $%u", count);
  }
  if (count == total || total > MOST_OPERANDS) return;
  sprintf(text + length, ";");
  ir_before(e, call);
  ir_replace(call, ir_call_ptx(e, text, LLVMTypeOf(call), inputs, count));
}

/* Whether the value depends, on every path, on a parameter or on memory that the kernel does not write. */
static bool is_unknown(LLVMValueRef value, int depth, ir_map **known) {
  if (LLVMIsAArgument(value)) return ir_is_kernel(LLVMGetParamParent(value));
  if (!LLVMIsAInstruction(value) || LLVMIsAPHINode(value) || depth > DEEPEST_SEARCH ||
      ir_map_get(*known, value))
    return false;
  LLVMOpcode opcode = ir_opcode(value);
  bool unknown = opcode == LLVMSelect;
  if (opcode == LLVMLoad) {
    unknown = ir_is_invariant(value);
  } else if (opcode == LLVMSelect) {
    for (int i = 1; i <= 2; i++) unknown = unknown && is_unknown(LLVMGetOperand(value, i), depth + 1, known);
  } else {
    for (int i = 0; i < LLVMGetNumOperands(value) && !unknown; i++)
      unknown = is_unknown(LLVMGetOperand(value, i), depth + 1, known);
  }
  if (!unknown) ir_map_put(known, value, value);
  return unknown;
}

static LLVMValueRef hide(ir_builder *e, LLVMValueRef value) {
  LLVMTypeRef bits = LLVMIntTypeInContext(e->llvm, LLVMSizeOfTypeInBits(e->layout, LLVMTypeOf(value)));
  LLVMValueRef zero = ir_call_ptx(e, "mov.u32 $0, %dynamic_smem_size; shr.u32 $0, $0, 31;", e->i32, NULL, 0);
  LLVMValueRef same = LLVMBuildXor(e->b, LLVMBuildBitCast(e->b, value, bits, ""),
                                   LLVMBuildIntCast2(e->b, zero, bits, false, ""), "");
  return LLVMBuildBitCast(e->b, same, LLVMTypeOf(value), "");
}

static void hide_operands(ir_builder *e, LLVMValueRef call, const char *text) {
  (void)text;
  for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++) {
    LLVMValueRef input = LLVMGetOperand(call, i);
    ir_map *known = NULL;
    bool unknown = is_unknown(input, 0, &known);
    ir_map_free(&known);
    if (unknown) continue;
    ir_before(e, call);
    LLVMSetOperand(call, i, hide(e, input));
  }
}

/* Whether it multiplies or divides by a literal that ptxas might take for a scale, or pass the other operand
 * on for. */
static bool may_scale(LLVMValueRef user) {
  size_t length;
  const char *text = ir_called_asm(user) ? LLVMGetInlineAsmAsmString(ir_called_asm(user), &length) : "";
  if (ir_skip(text, "div.")) return strstr(text, " 0f");
  if (ir_skip(text, "cvt.ftz.f32.f32")) return true;
  for (int i = 0; i < 2 && (ir_opcode(user) == LLVMFMul || ir_skip(text, "mul.")); i++) {
    LLVMValueRef literal = LLVMIsAConstantFP(LLVMGetOperand(user, i));
    LLVMBool inexact;
    int exponent;
    if (literal && frexp(LLVMConstRealGetDouble(literal, &inexact), &exponent) == 0.5) return true;
  }
  return false;
}

static void hide_quotient(ir_builder *e, LLVMValueRef call, const char *text) {
  if (!ir_skip(text, "div.") && !ir_skip(text, "rcp.approx.f32")) return;
  value_list users = {0};
  IR_EACH_USE (use, call)
    if (may_scale(LLVMGetUser(use))) PUSH(users, LLVMGetUser(use));
  for (int i = 0; i < users.count; i++) {
    ir_before(e, users.at[i]);
    LLVMSetOperand(users.at[i], LLVMGetOperand(users.at[i], 0) != call, hide(e, call));
  }
}

static void visit(LLVMModuleRef ir, void (*action)(ir_builder *e, LLVMValueRef call, const char *text)) {
  ir_builder e = ir_builder_create(ir);
  IR_EACH_FUNCTION (function, ir)
    IR_EACH_INSTRUCTION (call, function)
      if (approximation(call)) action(&e, call, approximation(call));
}

kf_status kfjit_embed_literals(kfjit *jit, LLVMModuleRef ir) {
  (void)jit;
  visit(ir, embed_literals);
  return KF_OK;
}

void kfjit_hide_constants(LLVMModuleRef ir) {
  visit(ir, hide_operands);
  visit(ir, hide_quotient);
}
