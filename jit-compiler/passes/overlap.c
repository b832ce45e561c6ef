/* Lets a kernel start while the one before it is still running, which hides a third of the gap between them
 * (programmatic dependent launch). It first waits for that one's results, and only then lets the next start,
 * so no more than two are ever in flight. delay_stores.c deals with the read-only cache. */
#include "passes/passes.h"

void overlap(lowering *k) {
  if (!k->kernel->early) return;
  ir_builder *ir = &k->entry->ir;
  ir_before(ir, ir_first(k->entry->function));
  ir_call_named(ir, "llvm.nvvm.griddepcontrol.wait", ir->none, NULL, 0);
  if (k->kernel->releases_next)
    ir_call_named(ir, "llvm.nvvm.griddepcontrol.launch.dependents", ir->none, NULL, 0);
}
