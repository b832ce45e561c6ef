/* Cleans up a fused kernel. SROA is what finally puts the private arrays in registers. The kernels were
 * optimized when they were loaded, and ptxas optimizes again, so this is far shorter than -O2. */
#include "passes/passes.h"

/* ptxas takes a register with one definition for one value, even where a loop reads it before that
 * definition. */
static void define_phi_inputs(LLVMValueRef function) {
  for (LLVMBasicBlockRef b = LLVMGetFirstBasicBlock(function); b; b = LLVMGetNextBasicBlock(b))
    for (LLVMValueRef phi = LLVMGetFirstInstruction(b); LLVMIsAPHINode(phi);
         phi = LLVMGetNextInstruction(phi))
      for (int i = 0; i < LLVMGetNumOperands(phi); i++)
        if (LLVMIsUndef(LLVMGetOperand(phi, i))) LLVMSetOperand(phi, i, LLVMConstNull(LLVMTypeOf(phi)));
}

void optimize(lowering *k) {
  static const char pipeline[] =
      "always-inline,globaldce,function(sroa<modify-cfg>,early-cse<memssa>,simplifycfg,infer-address-spaces,"
      "instcombine<no-verify-fixpoint>,loop-mssa(licm),loop-unroll<O2>,sroa<modify-cfg>,early-cse<memssa>,"
      "instcombine<no-verify-fixpoint>,simplifycfg,adce)";
  kfjit_define_undefined(k->module);
  require(kfjit_run_passes(k->jit, k->module, pipeline));
  define_phi_inputs(k->entry->function);
}
