/* The passes over a fused kernel's arguments, each of which is a call to @kfuse.argument(column, index) until
 * the last of them. */
#include "passes/passes.h"

#include <string.h>

call_list argument_calls(LLVMModuleRef module) {
  call_list markers = {0};
  LLVMValueRef marker = LLVMGetNamedFunction(module, ARGUMENT_MARKER);
  for (LLVMUseRef use = marker ? LLVMGetFirstUse(marker) : NULL; use; use = LLVMGetNextUse(use))
    PUSH(markers, LLVMGetUser(use));
  return markers;
}

static int column_index(LLVMValueRef call) { return (int)LLVMConstIntGetZExtValue(LLVMGetOperand(call, 0)); }
static bool words_are_equal(const kfjit_word *a, const kfjit_word *b) {
  return a->kind == b->kind && a->index == b->index && a->addend == b->addend;
}

static bool is_uniform(const column *c) {
  EACH (word, c->words)
    if (!words_are_equal(word, c->words.at)) return false;
  return true;
}

static void replace_call(LLVMValueRef call, LLVMValueRef value) {
  LLVMReplaceAllUsesWith(call, value);
  LLVMInstructionEraseFromParent(call);
}

void specialize_sizes(fused_kernel *k) {
  call_list markers = argument_calls(k->e->module);
  EACH (call, markers) {
    const column *c = &k->columns.at[column_index(*call)];
    if (c->words.at->kind == KFJIT_WORD_LITERAL && is_uniform(c))
      replace_call(*call, LLVMConstInt(LLVMTypeOf(*call), c->words.at->addend, true));
  }
}

/* Within a part, pointers into one buffer are already one argument. This merges across parts and rows. */
void merge_equal_arguments(fused_kernel *k) {
  EACH (c, k->columns)
    if (c->words.at->kind != KFJIT_WORD_LITERAL && is_uniform(c)) c->words.count = 1;
  call_list markers = argument_calls(k->e->module);
  EACH (call, markers) {
    const column *own = &k->columns.at[column_index(*call)], *first = k->columns.at;
    if (own->words.count > 1) continue;
    while (first->words.count > 1 || !words_are_equal(first->words.at, own->words.at)) first++;
    LLVMSetOperand(*call, 0, int32(k->e, first - k->columns.at));
    LLVMSetOperand(*call, 1, int32(k->e, 0));
  }
}

void lay_out_parameters(fused_kernel *k) {
  emitter *e = k->e;
  call_list markers = argument_calls(e->module);
  int *start = NEW(int, k->columns.count);
  bool *used = NEW(bool, k->columns.count);
  EACH (call, markers) used[column_index(*call)] |= LLVMGetFirstUse(*call) != NULL;
  for (int c = 0; c < k->columns.count; c++) {
    start[c] = k->words.count;
    if (used[c])
      EACH (word, k->columns.at[c].words) PUSH(k->words, *word);
  }
  if (!k->words.count) PUSH(k->words, (kfjit_word){KFJIT_WORD_LITERAL, 0, 0}); /* PTX has no empty array */
  if (k->words.count > KFJIT_MAX_WORDS) refuse("together they have more parameters than a kernel can take");
  LLVMTypeRef word = int_type(e, 64);
  LLVMAddAttributeAtIndex(
      e->function, 1,
      LLVMCreateTypeAttribute(e->llvm, ir_attribute_kind("byval"), LLVMArrayType2(word, k->words.count)));
  ir_add_attribute(e->function, 1, "align", 8);
  EACH (call, markers) {
    LLVMPositionBuilderBefore(e->code, *call);
    LLVMValueRef all = LLVMGetParam(LLVMGetBasicBlockParent(LLVMGetInstructionParent(*call)), 0);
    LLVMValueRef index =
        LLVMBuildNSWAdd(e->code, LLVMGetOperand(*call, 1), int32(e, start[column_index(*call)]), "");
    replace_call(*call, LLVMGetFirstUse(*call)
                            ? emit_load(e, word, LLVMBuildInBoundsGEP2(e->code, word, all, &index, 1, ""), 8)
                            : LLVMGetPoison(word));
  }
  LLVMValueRef marker = LLVMGetNamedFunction(e->module, ARGUMENT_MARKER);
  if (marker) LLVMDeleteFunction(marker);
}
