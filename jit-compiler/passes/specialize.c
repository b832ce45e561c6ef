/* Specialization: compiles in each size that is the same for every row and turn, so that index arithmetic and
 * guards fold. Addresses and data scalars stay arguments, which is what lets a plan serve other values. */
#include "passes/emit/arguments.h"
#include "passes/passes.h"

void specialize(lowering *k) {
  if (!k->options->specialize) return;
  value_list calls = argument_calls(k->module);
  EACH (call, calls) {
    word_list column = k->entry->columns.at[column_of(*call)];
    if (column.at->kind == KFJIT_WORD_LITERAL && is_uniform(column))
      ir_replace(*call, ir_int(LLVMTypeOf(*call), column.at->addend));
  }
}
