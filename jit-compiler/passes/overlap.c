/* Lets a kernel start while the one before it is still running, which hides a third of the gap between them
 * (programmatic dependent launch). It first waits for that one's results, and only then lets the next start,
 * so no more than two are ever in flight.
 *
 * The subtle case is the read-only cache. It is only for memory that nothing writes while the kernel exists,
 * and ptxas may move such loads above the wait. So these kernels load in the ordinary way, and the pass
 * itself puts stores behind the loads that ptxas could otherwise have moved past them. */
#include "passes/passes.h"

/* Each keeps its value in a register. */
enum { MOST_DELAYED_STORES = 8 };

void await_predecessor(fused_kernel *k, bool has_successor) {
  emitter *e = k->e;
  LLVMPositionBuilderBefore(e->code, ir_first(e->function));
  emit_call(e, "llvm.nvvm.griddepcontrol.wait", NULL, NULL, 0);
  if (has_successor) emit_call(e, "llvm.nvvm.griddepcontrol.launch.dependents", NULL, NULL, 0);
}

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

void avoid_read_only_cache(fused_kernel *k) {
  LLVMValueRef stores[MOST_DELAYED_STORES];
  int count = 0;
  IR_EACH_INSTRUCTION (instruction, k->e->function) {
    if (is_plain_store(instruction)) {
      count %= MOST_DELAYED_STORES;
      stores[count++] = instruction;
    } else if (ir_is_invariant(instruction)) {
      ir_set_invariant(instruction, false);
      LLVMPositionBuilderBefore(k->e->code, LLVMGetNextInstruction(instruction));
      for (int i = 0; i < count; i++) {
        LLVMInstructionRemoveFromParent(stores[i]);
        LLVMInsertIntoBuilder(k->e->code, stores[i]);
      }
    } else if (stops_stores(instruction)) {
      count = 0;
    }
  }
}
