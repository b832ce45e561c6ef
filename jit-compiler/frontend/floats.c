/* Decides now everything that the flags and attributes leave open about floating point, so that a kernel
 * gives the same bits wherever it is inlined and whichever operands become known.
 *
 * Contractible pairs become llvm.fma. What IEEE 754 defines stays plain IR without flags. Approximations,
 * flushing to zero and conversions to integers (which saturate on a GPU, and are poison in LLVM) become
 * inline PTX, which no pass folds. */
#include "frontend/frontend.h"
#include <stdio.h>
#include <string.h>

static LLVMFastMathFlags flags_of(LLVMValueRef value) {
  return LLVMIsAInstruction(value) && LLVMCanValueUseFastMathFlags(value) ? LLVMGetFastMathFlags(value) : 0;
}

static bool contracts(LLVMValueRef value) { return flags_of(value) & LLVMFastMathAllowContract; }

/* How many uses a product has that can be contracted into `sum`; 0 if `value` is no such product. */
static unsigned product_uses(LLVMValueRef value, LLVMValueRef sum) {
  if (ir_opcode(value) != LLVMFMul || !contracts(value) ||
      LLVMGetInstructionParent(value) != LLVMGetInstructionParent(sum))
    return 0;
  unsigned uses = 0;
  IR_EACH_USE (use, value) uses++;
  return uses;
}

/* Of two products, the one with fewer uses is contracted, or else the first, as the back end would. */
static void contract(ir_builder *e, LLVMValueRef sum) {
  LLVMOpcode opcode = ir_opcode(sum);
  if ((opcode != LLVMFAdd && opcode != LLVMFSub) || !contracts(sum)) return;
  unsigned left = product_uses(LLVMGetOperand(sum, 0), sum),
           right = product_uses(LLVMGetOperand(sum, 1), sum);
  if (!left && !right) return;
  bool second = right && (!left || right < left);
  LLVMValueRef product = LLVMGetOperand(sum, second);
  LLVMValueRef terms[] = {LLVMGetOperand(product, 0), LLVMGetOperand(product, 1),
                          LLVMGetOperand(sum, !second)};
  ir_before(e, sum);
  if (opcode == LLVMFSub) terms[second ? 0 : 2] = LLVMBuildFNeg(e->b, terms[second ? 0 : 2], "");
  ir_replace(sum, ir_call_overloaded(e, "llvm.fma", terms, 3));
  if (!LLVMGetFirstUse(product)) LLVMInstructionEraseFromParent(product);
}

static const struct {
  LLVMOpcode opcode;
  const char *intrinsics, *exact, *approximate;
} instructions[] = {
    {LLVMFAdd, "", "add.rn", NULL},
    {LLVMFSub, "", "sub.rn", NULL},
    {LLVMFMul, "", "mul.rn", NULL},
    {LLVMFDiv, "", "div.rn", "div.approx"},
    {LLVMCall, "llvm.fma llvm.fmuladd", "fma.rn", NULL},
    {LLVMCall, "llvm.sqrt", "sqrt.rn", "sqrt.approx"},
    {LLVMCall, "llvm.maxnum llvm.maximumnum", "max", NULL},
    {LLVMCall, "llvm.minnum llvm.minimumnum", "min", NULL},
    {LLVMCall, "llvm.floor", "cvt.rmi", NULL},
    {LLVMCall, "llvm.ceil", "cvt.rpi", NULL},
    {LLVMCall, "llvm.sin", NULL, "sin.approx"},
    {LLVMCall, "llvm.cos", NULL, "cos.approx"},
    {LLVMCall, "llvm.exp2", NULL, "ex2.approx"},
    {LLVMCall, "llvm.log2", NULL, "lg2.approx"},
    {LLVMCall, "llvm.tanh", NULL, "tanh.approx"},
};

static const char *float_name(ir_builder *e, LLVMTypeRef type) {
  return type == e->f32                              ? "f32"
         : type == e->f64                            ? "f64"
         : LLVMGetTypeKind(type) == LLVMHalfTypeKind ? "f16"
                                                     : NULL;
}

static LLVMValueRef convert_to_integer(ir_builder *e, LLVMValueRef cast, LLVMValueRef source) {
  const char *from = float_name(e, LLVMTypeOf(source));
  unsigned bits = from ? LLVMGetIntTypeWidth(LLVMTypeOf(cast)) : 0;
  if (!from || bits > 64) return NULL;
  char ptx[32];
  snprintf(ptx, sizeof ptx, "cvt.rzi.%c%d.%s", ir_opcode(cast) == LLVMFPToSI ? 's' : 'u', bits > 32 ? 64 : 32,
           from);
  LLVMValueRef wide = ir_call_ptx(e, ptx, bits > 32 ? e->i64 : e->i32, &source, 1);
  return LLVMBuildTruncOrBitCast(e->b, wide, LLVMTypeOf(cast), "");
}

/* The instruction as inline PTX, if plain IR cannot say what it does. */
static LLVMValueRef as_ptx(ir_builder *e, LLVMValueRef instruction, LLVMValueRef *operands, size_t count,
                           bool flush) {
  static const char *const comparisons[] = {NULL, "eq",  "gt",  "ge",  "lt",  "le",  "ne",  NULL,
                                            NULL, "equ", "gtu", "geu", "ltu", "leu", "neu", NULL};
  LLVMOpcode opcode = ir_opcode(instruction);
  LLVMTypeRef type = LLVMTypeOf(instruction), from = LLVMTypeOf(operands[0]);
  char ptx[48];
  if (opcode == LLVMFPToSI || opcode == LLVMFPToUI) return convert_to_integer(e, instruction, operands[0]);
  if (flush && opcode == LLVMFPExt && from == e->f32 && type == e->f64)
    return ir_call_ptx(e, "cvt.ftz.f64.f32", type, operands, 1);
  if (flush && opcode == LLVMFPTrunc && from == e->f64 && type == e->f32)
    return ir_call_ptx(e, "cvt.rn.ftz.f32.f64", type, operands, 1);
  if (from != e->f32) return NULL;
  if (flush && opcode == LLVMFCmp && comparisons[LLVMGetFCmpPredicate(instruction)]) {
    snprintf(ptx, sizeof ptx, "setp.%s.ftz.f32", comparisons[LLVMGetFCmpPredicate(instruction)]);
    return ir_call_ptx(e, ptx, type, operands, 2);
  }
  for (size_t i = 0; i < KF_COUNT(instructions); i++) {
    if (opcode != instructions[i].opcode ||
        (opcode == LLVMCall && !ir_name_in(ir_callee_name(instruction), instructions[i].intrinsics)))
      continue;
    bool approximate = instructions[i].approximate && flags_of(instruction) & LLVMFastMathApproxFunc;
    const char *name = approximate ? instructions[i].approximate : flush ? instructions[i].exact : NULL;
    if (!name) break;
    snprintf(ptx, sizeof ptx, "%s%s.f32%s", name, flush && !ir_skip(name, "tanh") ? ".ftz" : "",
             ir_skip(name, "cvt") ? ".f32" : "");
    return ir_call_ptx(e, ptx, type, operands, count);
  }
  return NULL;
}

/* The C API can add fast-math flags but not clear them, so the instruction is built again. */
static LLVMValueRef as_plain_ir(ir_builder *e, LLVMValueRef instruction, LLVMValueRef *operands,
                                size_t count) {
  const char *callee = ir_callee_name(instruction);
  LLVMTypeRef type = LLVMTypeOf(instruction);
  if (ir_name_in(callee, "llvm.fmuladd")) return ir_call_overloaded(e, "llvm.fma", operands, count);
  /* These leave the sign of a zero open, and the GPU does not. */
  if (ir_name_in(callee, "llvm.maxnum")) return ir_call_overloaded(e, "llvm.maximumnum", operands, count);
  if (ir_name_in(callee, "llvm.minnum")) return ir_call_overloaded(e, "llvm.minimumnum", operands, count);
  if (!flags_of(instruction)) return NULL;
  switch (ir_opcode(instruction)) {
  case LLVMCall: {
    /* A call that is inlined takes its flags with it. */
    if (!ir_called_asm(instruction) && !ir_skip(callee, "llvm.")) return NULL;
    LLVMValueRef call = ir_call(e, LLVMGetCalledValue(instruction), type, operands, count);
    ir_copy_attributes(instruction, call, LLVMAttributeFunctionIndex);
    return call;
  }
  case LLVMPHI: {
    LLVMValueRef phi = LLVMBuildPhi(e->b, type, "");
    for (size_t i = 0; i < count; i++)
      LLVMAddIncoming(phi, &operands[i], (LLVMBasicBlockRef[]){LLVMGetIncomingBlock(instruction, i)}, 1);
    return phi;
  }
  case LLVMFNeg: return LLVMBuildFNeg(e->b, operands[0], "");
  case LLVMFCmp: return LLVMBuildFCmp(e->b, LLVMGetFCmpPredicate(instruction), operands[0], operands[1], "");
  case LLVMSelect: return LLVMBuildSelect(e->b, operands[0], operands[1], operands[2], "");
  default:
    return count == 1 ? LLVMBuildCast(e->b, ir_opcode(instruction), operands[0], type, "")
                      : LLVMBuildBinOp(e->b, ir_opcode(instruction), operands[0], operands[1], "");
  }
}

static void make_explicit(ir_builder *e, LLVMValueRef instruction, bool flush) {
  LLVMOpcode opcode = ir_opcode(instruction);
  if (!LLVMCanValueUseFastMathFlags(instruction) && opcode != LLVMFPToSI && opcode != LLVMFPToUI) return;
  value_list operands = {0};
  int count = LLVMGetNumOperands(instruction) - (opcode == LLVMCall);
  for (int i = 0; i < count; i++) PUSH(operands, LLVMGetOperand(instruction, i));
  ir_before(e, instruction);
  LLVMValueRef explicit = count ? as_ptx(e, instruction, operands.at, count, flush) : NULL;
  if (!explicit) explicit = as_plain_ir(e, instruction, operands.at, count);
  if (explicit) ir_replace(instruction, explicit);
}

/* Whether single precision flushes to zero in the function, which from now on its instructions must say. */
static bool take_flush_mode(LLVMValueRef function) {
  static const char *const keys[] = {"denormal-fp-math", "denormal-fp-math-f32"};
  bool flush = false;
  for (size_t i = 0; i < KF_COUNT(keys); i++) {
    const char *mode = ir_string_attribute(function, keys[i]);
    if (mode) flush = ir_skip(mode, "preserve-sign");
    LLVMRemoveStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, keys[i], strlen(keys[i]));
  }
  return flush;
}

kf_status kfjit_make_floats_explicit(kfjit *jit, LLVMModuleRef ir) {
  (void)jit;
  ir_builder e = ir_builder_create(ir);
  IR_EACH_FUNCTION (function, ir) {
    bool flush = take_flush_mode(function);
    IR_EACH_INSTRUCTION (instruction, function) contract(&e, instruction);
    IR_EACH_INSTRUCTION (instruction, function) make_explicit(&e, instruction, flush);
  }
  return KF_OK;
}
