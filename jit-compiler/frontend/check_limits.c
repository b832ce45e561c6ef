/* Refuses a function whose arrays no GPU has room for. On a GPU the driver would, but the host device would
 * run it, or overflow its stack. Only arrays that loading has not optimized away count. */
#include "frontend/frontend.h"
#include <inttypes.h>

enum { MOST_LOCAL = 512 << 10, MOST_STATIC_SHARED = 48 << 10, MOST_CONSTANT = 64 << 10 };

static uint64_t size_of(LLVMModuleRef ir, LLVMTypeRef type) {
  return LLVMABISizeOfType(LLVMGetModuleDataLayout(ir), type);
}

static kf_status check(const char *owner, uint64_t bytes, const char *kind, int most) {
  if (bytes <= (uint64_t)most) return KF_OK;
  return kf_fail(KF_UNSUPPORTED, "%s has %" PRIu64 " bytes of %s, and a GPU allows %d", owner, bytes, kind,
                 most);
}

static kf_status check_function(LLVMModuleRef ir, LLVMValueRef function) {
  uint64_t local = 0;
  IR_EACH_INSTRUCTION (array, function) {
    if (LLVMIsAAllocaInst(array) && LLVMIsAConstantInt(LLVMGetOperand(array, 0)))
      local += size_of(ir, LLVMGetAllocatedType(array)) * LLVMConstIntGetZExtValue(LLVMGetOperand(array, 0));
  }
  KF_TRY(check(ir_name(function), local, "local memory in each thread", MOST_LOCAL));
  return check(ir_name(function), kfjit_static_shared(function), "static shared memory", MOST_STATIC_SHARED);
}

kf_status kfjit_check_limits(kfjit *jit, LLVMModuleRef ir) {
  (void)jit;
  uint64_t constant = 0;
  IR_EACH_GLOBAL (global, ir) {
    if (ir_space(global) == IR_CONSTANT && kfjit_is_variable(global))
      constant += size_of(ir, LLVMGlobalGetValueType(global));
  }
  KF_TRY(check("the module", constant, "constant memory", MOST_CONSTANT));
  IR_EACH_FUNCTION (function, ir)
    if (!ir_string_attribute(function, KFJIT_STAYS_PTX)) KF_TRY(check_function(ir, function));
  return KF_OK;
}
