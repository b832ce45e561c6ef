/* A shift by the width or more is poison in LLVM, but a GPU shifts every bit out, and kernels rely on that in
 * masks such as (1 << bits) - 1. Unless the IR says so, fusion could change the result by making the amount
 * known. The back end makes one instruction of it again. */
#include "frontend/frontend.h"

LLVMValueRef kfjit_build_shift(ir_builder *e, LLVMOpcode opcode, LLVMValueRef value, LLVMValueRef amount) {
  LLVMTypeRef type = LLVMTypeOf(value);
  unsigned width = LLVMGetIntTypeWidth(type);
  LLVMValueRef within = LLVMBuildICmp(e->b, LLVMIntULT, amount, ir_int(LLVMTypeOf(amount), width), "");
  LLVMValueRef shifted =
      LLVMBuildBinOp(e->b, opcode, value, LLVMBuildIntCast2(e->b, amount, type, false, ""), "");
  if (within == ir_int(e->i1, 1)) return shifted;
  LLVMValueRef fill =
      opcode == LLVMAShr ? LLVMBuildAShr(e->b, value, ir_int(type, width - 1), "") : ir_int(type, 0);
  return LLVMBuildSelect(e->b, within, shifted, fill, "");
}

static bool is_clamped(LLVMValueRef shift) {
  LLVMUseRef use = LLVMGetFirstUse(shift);
  LLVMValueRef select = use && !LLVMGetNextUse(use) ? LLVMIsASelectInst(LLVMGetUser(use)) : NULL;
  LLVMValueRef test =
      select && LLVMGetOperand(select, 1) == shift ? LLVMIsAICmpInst(LLVMGetOperand(select, 0)) : NULL;
  LLVMValueRef amount = LLVMGetOperand(shift, 1);
  if (LLVMIsAZExtInst(amount)) amount = LLVMGetOperand(amount, 0);
  return test && LLVMGetICmpPredicate(test) == LLVMIntULT && LLVMGetOperand(test, 0) == amount &&
         LLVMGetOperand(test, 1) == ir_int(LLVMTypeOf(amount), LLVMGetIntTypeWidth(LLVMTypeOf(shift)));
}

kf_status kfjit_clamp_shifts(kfjit *jit, LLVMModuleRef ir) {
  (void)jit;
  ir_builder e = ir_builder_create(ir);
  IR_EACH_FUNCTION (function, ir) {
    IR_EACH_INSTRUCTION (shift, function) {
      LLVMOpcode opcode = ir_opcode(shift);
      if ((opcode != LLVMShl && opcode != LLVMLShr && opcode != LLVMAShr) ||
          ir_kind(shift) != LLVMIntegerTypeKind || LLVMIsAConstant(LLVMGetOperand(shift, 1)) ||
          is_clamped(shift))
        continue;
      ir_before(&e, shift);
      ir_replace(shift, kfjit_build_shift(&e, opcode, LLVMGetOperand(shift, 0), LLVMGetOperand(shift, 1)));
    }
  }
  return KF_OK;
}
