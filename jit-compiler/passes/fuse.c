/* Joins the parts of a bundle into one kernel, in which each has a range of blocks. Parts that come out as
 * the same IR share one copy and differ by their row of arguments, so 24 tensors compile as one. */
#include "passes/passes.h"

#include <llvm-c/BitWriter.h>
#include <llvm-c/Linker.h>
#include <string.h>
#include <xxhash.h>

/* Parts with the same code. */
typedef struct family {
  emitter *e;
  kfjit_key key;
  int threads;
  LIST(kfjit_word) starts; /* of each part's blocks, within the family's */
  int64_t blocks;
} family;

typedef LIST(family) family_list;

kfjit_key hash_of_module(LLVMModuleRef module) {
  LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(module);
  XXH128_hash_t hash = XXH3_128bits(LLVMGetBufferStart(bitcode), LLVMGetBufferSize(bitcode));
  LLVMDisposeMemoryBuffer(bitcode);
  return (kfjit_key){hash.low64, hash.high64};
}

static void add_part(const planner *p, const bundle *parts, const part *it, family_list *families,
                     fused_kernel *k) {
  emitter *e = emitter_begin(p->jit, p->region, it->block_count, it->threads);
  e->backward = parts->backward;
  if (it->tiles)
    emit_tiles(e, it->tiles);
  else
    emit_blocks(e, it->blocks);
  emitter_finish(e);
  k->blocks += it->block_count;
  k->threads = MAX(k->threads, it->threads);
  k->shared_bytes = MAX(k->shared_bytes, e->shared_bytes);
  kfjit_key key = parts->parts.count > 1 ? hash_of_module(e->module) : (kfjit_key){0};
  family *same = NULL;
  EACH (other, *families)
    if (!memcmp(&other->key, &key, sizeof key) && other->threads == it->threads &&
        other->e->columns.count == e->columns.count)
      same = other;
  if (same) {
    for (int c = 0; c < e->columns.count; c++)
      EACH (word, e->columns.at[c].words) PUSH(same->e->columns.at[c].words, *word);
    emitter_drop_module(e);
  } else {
    PUSH(*families, (family){e, key, it->threads, {0}, 0});
    same = &families->at[families->count - 1];
  }
  PUSH(same->starts, (kfjit_word){KFJIT_WORD_LITERAL, 0, same->blocks});
  same->blocks += it->block_count;
}

/* Moves the family's function and columns into the kernel, and returns the function. */
static LLVMValueRef link_family(emitter *kernel, const family *it, int index) {
  const char *name = scope_format("part%d", index);
  LLVMSetValueName2(it->e->function, name, strlen(name));
  call_list markers = argument_calls(it->e->module);
  EACH (call, markers)
    LLVMSetOperand(*call, 0,
                   int32(kernel, kernel->columns.count + LLVMConstIntGetSExtValue(LLVMGetOperand(*call, 0))));
  EACH (c, it->e->columns) PUSH(kernel->columns, *c);
  LLVMModuleRef taken = it->e->module;
  it->e->module = NULL;
  if (LLVMLinkModules2(kernel->module, taken)) refuse("the parts could not be linked");
  LLVMValueRef function = LLVMGetNamedFunction(kernel->module, name);
  LLVMSetLinkage(function, LLVMInternalLinkage);
  return function;
}

static integer start_of(emitter *e, const family *it, LLVMValueRef row) {
  return (integer){emit_table(e, it->starts.at, it->starts.count, row, int_type(e, 32)), it->blocks};
}

static void call_family(emitter *e, const family *it, LLVMValueRef function, integer own_block) {
  LLVMValueRef row = int32(e, 0);
  for (int step = it->starts.count > 1 ? 1 << (31 - __builtin_clz(it->starts.count - 1)) : 0; step;
       step /= 2) {
    LLVMValueRef bounds[] = {LLVMBuildAdd(e->code, row, int32(e, step), ""), int32(e, it->starts.count - 1)};
    LLVMValueRef further = emit_call(e, "llvm.umin.i32", int_type(e, 32), bounds, 2);
    row = LLVMBuildSelect(e->code, compare(e, LLVMIntSGE, own_block, start_of(e, it, further)), further, row,
                          "");
  }
  if (it->starts.count > 1)
    own_block.value = LLVMBuildNUWSub(e->code, own_block.value, start_of(e, it, row).value, "");
  LLVMBasicBlockRef after = begin_if(
      e, it->threads <= e->thread.bound ? compare(e, LLVMIntSLT, e->thread, literal(e, it->threads)) : NULL);
  LLVMBuildCall2(e->code, LLVMGlobalGetValueType(function), function,
                 (LLVMValueRef[]){LLVMGetParam(e->function, 0), own_block.value, row}, 3, "");
  end_if(e, after);
}

static void set_limit(LLVMValueRef kernel, const char *name, int value) {
  if (value) LLVMAddTargetDependentFunctionAttr(kernel, name, scope_format("%d", value));
}

fused_kernel fuse_parts(const planner *p, const bundle *parts) {
  fused_kernel k = {0};
  family_list families = {0};
  EACH (it, parts->parts) add_part(p, parts, *it, &families, &k);
  emitter *e = k.e = emitter_begin_kernel(p->jit, p->region, k.threads);
  set_limit(e->function, "nvvm.maxntid", k.threads);
  set_limit(e->function, "nvvm.minctasm", parts->parts.count == 1 ? parts->parts.at[0]->resident : 0);
  integer index = emit_id(e, "ctaid", INT32_MAX);
  if (parts->backward)
    index.value = LLVMBuildNUWSub(e->code, size_of(e, k.blocks - 1).value, index.value, "");
  int64_t start = 0;
  EACH (it, families) {
    LLVMValueRef function = link_family(e, it, (int)(it - families.at));
    bool is_last = it == &families.at[families.count - 1];
    LLVMBasicBlockRef next =
        begin_if(e, is_last ? NULL : compare(e, LLVMIntSLT, index, size_of(e, start + it->blocks)));
    call_family(
        e, it, function,
        (integer){start ? LLVMBuildNUWSub(e->code, index.value, size_of(e, start).value, "") : index.value,
                  it->blocks});
    start += it->blocks;
    if (is_last) break;
    LLVMBuildRetVoid(e->code);
    LLVMPositionBuilderAtEnd(e->code, next);
  }
  emitter_finish(e);
  k.columns = e->columns;
  return k;
}
