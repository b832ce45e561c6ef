/* Lets a kernel start while the one before it is still running, which hides a third of the gap between them
 * (programmatic dependent launch). It first waits for that one's results, and only then lets the next start,
 * so no more than two are ever in flight. delay_stores.c deals with the read-only cache.
 *
 * Whether it lets the next start is an argument, so that the last kernel of a loop has the code of the
 * others. */
#include "passes/emit/arguments.h"
#include "passes/passes.h"

void overlap(lowering *k) {
  if (!k->kernel->early) return;
  emitter *e = k->entry;
  ir_builder *ir = &e->ir;
  begin_before(e, ir_first(e->function));
  ir_call_named(ir, "llvm.nvvm.griddepcontrol.wait", ir->none, NULL, 0);
  LLVMBasicBlockRef after =
      begin_if(e, emit_table(e, CLONE((kfjit_word[]){literal_word(k->kernel->releases_next)}), 1, int32(e, 0),
                             ir->i1));
  ir_call_named(ir, "llvm.nvvm.griddepcontrol.launch.dependents", ir->none, NULL, 0);
  end_if(e, after);
  end_before(e);
}
