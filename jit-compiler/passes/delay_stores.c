/* Keeps a kernel that starts early out of the read-only cache. That is only for memory which nothing writes
 * while the kernel exists, and ptxas may move such loads above the wait. With ordinary loads, ptxas no longer
 * moves a load ahead of an earlier store, so this pass puts the stores behind the loads that are known not to
 * meet them. */
#include "passes/passes.h"

/* Each keeps its value in a register. */
enum { MOST_DELAYED_STORES = 8 };

static bool is_plain_store(LLVMValueRef instruction) {
  return LLVMIsAStoreInst(instruction) && !LLVMGetVolatile(instruction) &&
         LLVMGetOrdering(instruction) == LLVMAtomicOrderingNotAtomic;
}

/* Inline PTX in a fused kernel neither reads nor writes memory. */
static bool stops_stores(LLVMValueRef instruction) {
  if (LLVMIsACallInst(instruction))
    return !ir_called_asm(instruction) && !ir_touches_no_memory(LLVMGetCalledValue(instruction));
  return ir_address_operand(instruction) >= 0 || LLVMIsAFenceInst(instruction) ||
         LLVMIsATerminatorInst(instruction);
}

void delay_stores(lowering *k) {
  if (!LLVMGetNamedFunction(k->module, "llvm.nvvm.griddepcontrol.wait")) return;
  LLVMValueRef stores[MOST_DELAYED_STORES];
  int count = 0;
  IR_EACH_INSTRUCTION (instruction, k->entry->function) {
    if (is_plain_store(instruction)) {
      count %= MOST_DELAYED_STORES;
      stores[count++] = instruction;
    } else if (ir_is_invariant(instruction)) {
      ir_set_invariant(instruction, false);
      LLVMPositionBuilderBefore(k->entry->ir.b, LLVMGetNextInstruction(instruction));
      for (int i = 0; i < count; i++) {
        LLVMInstructionRemoveFromParent(stores[i]);
        LLVMInsertIntoBuilder(k->entry->ir.b, stores[i]);
      }
    } else if (stops_stores(instruction)) {
      count = 0;
    }
  }
}
