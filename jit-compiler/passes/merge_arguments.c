/* Makes equal arguments one, across parts and rows; within a part they already are. A size that merely
 * happens to be equal in all rows keeps its column, so that other sizes still get the same code. */
#include "passes/emit/arguments.h"
#include "passes/passes.h"

void merge_arguments(lowering *k) {
  emitter *e = k->entry;
  EACH (column, e->columns)
    if (column->at->kind != KFJIT_WORD_LITERAL && is_uniform(*column)) column->count = 1;
  value_list calls = argument_calls(k->module);
  EACH (call, calls) {
    const word_list *own = &e->columns.at[column_of(*call)], *first = e->columns.at;
    if (own->count > 1) continue;
    while (first->count > 1 || !words_are_equal(first->at, own->at)) first++;
    LLVMSetOperand(*call, 0, int32(e, first - e->columns.at));
    LLVMSetOperand(*call, 1, int32(e, 0));
  }
}
