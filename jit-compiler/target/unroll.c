/* Unrolls short loops over memory four times, as nvcc does, so that several loads are in flight. LLVM
 * declines when the trip count takes more than a few instructions to work out, as it does for a lane's share
 * of a row. */
#include "frontend/ir.h"
#include "target/target.h"
#include <string.h>

enum { FACTOR = 4, LONGEST_BODY = 48 };

static bool has_unroll_hint(LLVMValueRef hints) {
  for (int i = 1; hints && i < LLVMGetNumOperands(hints); i++) {
    LLVMValueRef hint = LLVMGetOperand(hints, i);
    LLVMValueRef key =
        hint && LLVMIsAMDNode(hint) && LLVMGetNumOperands(hint) ? LLVMGetOperand(hint, 0) : NULL;
    unsigned length;
    const char *name = key ? LLVMGetMDString(key, &length) : NULL;
    if (name && memmem(name, length, "unroll", strlen("unroll"))) return true;
  }
  return false;
}

/* With a step that is not constant, the trip count would cost a division. */
static bool is_worth_unrolling(LLVMValueRef branch) {
  LLVMBasicBlockRef body = LLVMGetInstructionParent(branch);
  if (!LLVMIsConditional(branch) ||
      (LLVMGetSuccessor(branch, 0) != body && LLVMGetSuccessor(branch, 1) != body))
    return false;
  LLVMValueRef test = LLVMIsAICmpInst(LLVMGetCondition(branch)), next = test ? LLVMGetOperand(test, 0) : NULL;
  if (!next || ir_opcode(next) != LLVMAdd || !LLVMIsAConstantInt(LLVMGetOperand(next, 1))) return false;
  int length = 0, loads = 0;
  IR_EACH (instruction, LLVMGetFirstInstruction(body), LLVMGetNextInstruction)
    length++, loads += ir_opcode(instruction) == LLVMLoad;
  return loads && length <= LONGEST_BODY;
}

kf_status kfjit_unroll_short_loops(kfjit *jit, LLVMModuleRef ir) {
  static const char loop[] = "llvm.loop";
  unsigned kind = LLVMGetMDKindIDInContext(jit->llvm, loop, strlen(loop));
  bool any = false;
  IR_EACH_FUNCTION (function, ir) {
    IR_EACH_INSTRUCTION (branch, function) {
      if (!LLVMIsABranchInst(branch) || !is_worth_unrolling(branch) ||
          has_unroll_hint(LLVMGetMetadata(branch, kind)))
        continue;
      ir_set_unroll_count(branch, FACTOR);
      any = true;
    }
  }
  return any ? kfjit_run_passes(jit, ir, "function(loop-unroll<O2>,instcombine<no-verify-fixpoint>)") : KF_OK;
}
