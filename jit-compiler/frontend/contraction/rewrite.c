/* Writes each pairing into the IR, and closes every open instruction.
 *
 * An approximate division is the subtle product. ptxas expands it into a reciprocal and an open mul, with
 * scaling around them, so one that is contracted has to be expanded here in just the same way. */
#include "frontend/contraction/contraction.h"
#include <ctype.h>
#include <stdio.h>

static bool is_plain(const arithmetic *like) {
  return !like->flushes && !like->saturates && !arithmetic_is_half(like->type);
}

static LLVMValueRef build(ir_builder *e, const char *name, const arithmetic *like, LLVMValueRef *operands,
                          size_t count) {
  if (is_plain(like) && count == 3) return ir_call_overloaded(e, "llvm.fma", operands, count);
  if (is_plain(like))
    return LLVMBuildBinOp(e->b,
                          *name == 'a'   ? LLVMFAdd
                          : *name == 's' ? LLVMFSub
                                         : LLVMFMul,
                          operands[0], operands[1], "");
  char text[PTX_LONGEST_OPCODE];
  snprintf(text, sizeof text, "%s.rn%s%s.%s", name, like->flushes ? ".ftz" : "",
           like->saturates ? ".sat" : "", like->type);
  return ir_call_ptx(e, text, LLVMTypeOf(operands[0]), operands, count);
}

static LLVMValueRef negate(ir_builder *e, LLVMValueRef value, const char *type) {
  if (ir_kind(value) != LLVMIntegerTypeKind) return LLVMBuildFNeg(e->b, value, "");
  return ir_call_ptx(e, scope_format("neg.%s", type), LLVMTypeOf(value), &value, 1);
}

static LLVMValueRef magnitude(ir_builder *e, LLVMValueRef value) {
  return ir_call_overloaded(e, "llvm.fabs", &value, 1);
}

/* What brings a divisor into the range where the hardware's reciprocal is normal, as far as `a` cares. */
static LLVMValueRef divisor_scale(ir_builder *e, const arithmetic *a, LLVMValueRef divisor) {
  LLVMValueRef scale = LLVMConstReal(e->f32, 1), size = magnitude(e, divisor);
  if (!a->flushes)
    scale = LLVMBuildSelect(e->b, LLVMBuildFCmp(e->b, LLVMRealOLT, size, LLVMConstReal(e->f32, 0x1p-126), ""),
                            LLVMConstReal(e->f32, 0x1p24), scale, "");
  if (a->full || a->operation == ARITHMETIC_RCP)
    scale = LLVMBuildSelect(e->b, LLVMBuildFCmp(e->b, LLVMRealOGT, size, LLVMConstReal(e->f32, 0x1p126), ""),
                            LLVMConstReal(e->f32, 0.25), scale, "");
  return scale;
}

static void build_factors(ir_builder *e, LLVMValueRef product, LLVMValueRef factors[2]) {
  arithmetic a = arithmetic_of(product);
  memcpy((void *)factors, (void *)a.operands, sizeof a.operands);
  if (a.operation == ARITHMETIC_MUL) return;
  if (a.operation == ARITHMETIC_RCP) factors[1] = factors[0], factors[0] = LLVMConstReal(e->f32, 1);
  LLVMValueRef scale = divisor_scale(e, &a, factors[1]);
  for (int i = 0; i < 2; i++) factors[i] = LLVMBuildFMul(e->b, factors[i], scale, "");
  factors[1] = ir_call_ptx(e, "rcp.approx.ftz.f32", e->f32, &factors[1], 1);
}

static void contract(ir_builder *e, const pairing *decision) {
  arithmetic sum = arithmetic_of(decision->instruction);
  bool subtracts = sum.operation == ARITHMETIC_SUB;
  LLVMValueRef terms[3] = {[2] = sum.operands[!decision->side]};
  ir_before(e, decision->instruction);
  build_factors(e, decision->product, terms);
  if (decision->negated != (subtracts && decision->side)) terms[0] = negate(e, terms[0], sum.type);
  if (subtracts && !decision->side) terms[2] = negate(e, terms[2], sum.type);
  ir_replace(decision->instruction, build(e, "fma", &sum, terms, 3));
}

/* One rounding, with no wider type: scaling the larger factor down, or the smaller one up, is exact unless
 * the result is zero or infinite anyway. */
static void scale(ir_builder *e, const pairing *decision, LLVMValueRef user) {
  arithmetic mode = arithmetic_of(user);
  LLVMValueRef factors[2];
  ir_before(e, user);
  build_factors(e, decision->instruction, factors);
  LLVMValueRef first = LLVMBuildFCmp(e->b, decision->scale < 1 ? LLVMRealOGT : LLVMRealOLT,
                                     magnitude(e, factors[0]), magnitude(e, factors[1]), "");
  LLVMValueRef scaled = LLVMBuildSelect(e->b, first, factors[0], factors[1], "");
  LLVMValueRef other = LLVMBuildSelect(e->b, first, factors[1], factors[0], "");
  arithmetic exact = {.type = mode.type, .flushes = mode.flushes};
  scaled = build(e, "mul", &exact, IR_VALUES(scaled, LLVMConstReal(e->f32, decision->scale)));
  ir_replace(user, build(e, "mul", &mode, IR_VALUES(scaled, other)));
}

static void close_instruction(ir_builder *e, LLVMValueRef instruction) {
  static const char *const names[] = {
      [ARITHMETIC_ADD] = "add", [ARITHMETIC_SUB] = "sub", [ARITHMETIC_MUL] = "mul"};
  arithmetic a = arithmetic_of(instruction);
  ir_before(e, instruction);
  ir_replace(instruction, a.operation <= ARITHMETIC_MUL
                              ? build(e, names[a.operation], &a, a.operands, 2)
                              : ir_call_ptx(e, arithmetic_open_opcode(instruction), e->f32, a.operands,
                                            a.operands[1] ? 2 : 1));
}

/* Products stay until the end, since several instructions may need their factors. */
static void rewrite(ir_builder *e, LLVMValueRef function, pairing_list decisions) {
  EACH (d, decisions)
    if (d->product) contract(e, d);
  EACH (d, decisions)
    for (int i = 0; i < d->scalers.count; i++) scale(e, d, d->scalers.at[i]);
  ptxas_blocks_unmark(function);
  IR_EACH_INSTRUCTION (instruction, function)
    if (arithmetic_position(instruction)) close_instruction(e, instruction);
}

kf_status contraction_run(kfjit *jit, ptx_reader *r) {
  KF_TRY(kfjit_run_passes(jit, r->e.ir, "function(unreachableblockelim,mem2reg,adce)"));
  ir_map *by_function = NULL, *by_position = NULL;
  IR_EACH_FUNCTION (function, r->e.ir) {
    pairing_list decisions = pairing_decide(function, CERTAIN);
    ir_map_put(&by_function, function, CLONE(&decisions));
    for (int i = 0; i < decisions.count; i++) {
      unsigned position = arithmetic_position(decisions.at[i].instruction);
      ir_map_put_bytes(&by_position, &position, sizeof position, &decisions.at[i]);
    }
  }
  KF_TRY(doubts_find(jit, r, by_position));
  IR_EACH_FUNCTION (function, r->e.ir) {
    /* Rewriting declares further functions. */
    const pairing_list *decisions = ir_map_get(by_function, function);
    rewrite(&r->e, function, decisions ? *decisions : (pairing_list){0});
  }
  ir_map_free(&by_function);
  ir_map_free(&by_position);
  return KF_OK;
}
