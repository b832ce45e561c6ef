#include "passes/emitter.h"

#include <string.h>

void emitter_drop_module(void *owner) {
  emitter *e = owner;
  if (e->module) LLVMDisposeModule(e->module);
  e->module = NULL;
}

LLVMTypeRef int_type(const emitter *e, int bits) { return LLVMIntTypeInContext(e->llvm, bits); }
LLVMValueRef int32(const emitter *e, int64_t value) {
  return LLVMConstInt(int_type(e, 32), value, value < 0);
}
LLVMBasicBlockRef new_block(emitter *e) { return LLVMAppendBasicBlockInContext(e->llvm, e->function, ""); }

static LLVMValueRef call_with(emitter *e, LLVMBuilderRef builder, const char *name, LLVMTypeRef result,
                              LLVMValueRef *arguments, int count) {
  LLVMTypeRef types[count + 1];
  for (int i = 0; i < count; i++) types[i] = LLVMTypeOf(arguments[i]);
  LLVMTypeRef type = LLVMFunctionType(result ? result : LLVMVoidTypeInContext(e->llvm), types, count, false);
  LLVMValueRef callee = LLVMGetNamedFunction(e->module, name);
  return LLVMBuildCall2(builder, type, callee ? callee : LLVMAddFunction(e->module, name, type), arguments,
                        count, "");
}

LLVMValueRef emit_call(emitter *e, const char *name, LLVMTypeRef result, LLVMValueRef *arguments, int count) {
  return call_with(e, e->code, name, result, arguments, count);
}

integer emit_id(emitter *e, const char *name, int64_t count) {
  LLVMValueRef id =
      emit_call(e, scope_format("llvm.nvvm.read.ptx.sreg.%s.x", name), int_type(e, 32), NULL, 0);
  LLVMAddCallSiteAttribute(id, LLVMAttributeReturnIndex,
                           LLVMCreateConstantRangeAttribute(e->llvm, ir_attribute_kind("range"), 32,
                                                            &(uint64_t){0}, &(uint64_t){count}));
  return (integer){id, count - 1};
}

static emitter *begin_function(kfjit *jit, const region *r, const char *name, int parameter_count,
                               int threads) {
  emitter *e = CLONE((&(emitter){.region = r, .llvm = jit->llvm}));
  scope_defer(e, emitter_drop_module);
  e->module = kfjit_new_ir(jit, "fused");
  e->code = ir_new_builder(e->llvm);
  e->entry = ir_new_builder(e->llvm);
  LLVMTypeRef parameters[] = {LLVMPointerTypeInContext(e->llvm, 0), int_type(e, 32), int_type(e, 32)};
  e->function = LLVMAddFunction(
      e->module, name, LLVMFunctionType(LLVMVoidTypeInContext(e->llvm), parameters, parameter_count, false));
  static const char *const attributes[] = {"convergent", "mustprogress", "nounwind"};
  for (size_t i = 0; i < KF_COUNT(attributes); i++)
    ir_add_attribute(e->function, LLVMAttributeFunctionIndex, attributes[i], 0);
  LLVMPositionBuilderAtEnd(e->entry, new_block(e));
  LLVMPositionBuilderAtEnd(e->code, new_block(e));
  e->thread = emit_id(e, "tid", threads);
  return e;
}

emitter *emitter_begin(kfjit *jit, const region *r, int64_t blocks, int threads) {
  emitter *e = begin_function(jit, r, "part", 3, threads);
  ir_add_attribute(e->function, LLVMAttributeFunctionIndex, "alwaysinline", 0);
  e->block = (integer){LLVMGetParam(e->function, 1), blocks - 1};
  e->row = LLVMGetParam(e->function, 2);
  return e;
}

emitter *emitter_begin_kernel(kfjit *jit, const region *r, int threads) {
  emitter *e = begin_function(jit, r, KFJIT_FUSED_SYMBOL, 1, threads);
  LLVMSetFunctionCallConv(e->function, LLVMPTXKernelCallConv);
  e->row = int32(e, 0);
  return e;
}

void emitter_finish(emitter *e) {
  LLVMBuildBr(e->entry, LLVMGetNextBasicBlock(LLVMGetEntryBasicBlock(e->function)));
  LLVMBuildRetVoid(e->code);
}

static LLVMValueRef word_as(emitter *e, LLVMBuilderRef builder, LLVMValueRef word, LLVMTypeRef type) {
  if (LLVMGetTypeKind(type) == LLVMPointerTypeKind)
    return LLVMBuildAddrSpaceCast(
        builder, LLVMBuildIntToPtr(builder, word, LLVMPointerTypeInContext(e->llvm, IR_GLOBAL), ""), type,
        "");
  int bits = (int)LLVMSizeOfTypeInBits(LLVMGetModuleDataLayout(e->module), type);
  return LLVMBuildBitCast(builder, LLVMBuildTrunc(builder, word, int_type(e, bits), ""), type, "");
}

static LLVMValueRef add_column(emitter *e, const kfjit_word *words, int count) {
  PUSH(e->columns, (column){0});
  for (int i = 0; i < count; i++) PUSH(e->columns.at[e->columns.count - 1].words, words[i]);
  return int32(e, e->columns.count - 1);
}

static LLVMValueRef read_column(emitter *e, LLVMBuilderRef builder, const kfjit_word *words, int count,
                                LLVMValueRef index, LLVMTypeRef type) {
  /* A table is known by its place in memory, and anything else by its first word. */
  int64_t name = words->kind == KFJIT_WORD_LITERAL && count > 1 ? (intptr_t)words : words->addend;
  LLVMValueRef operands[] = {
      REMEMBERED(add_column(e, words, count), (intptr_t)e, words->kind, words->index, name, count), index};
  return word_as(e, builder, call_with(e, builder, ARGUMENT_MARKER, int_type(e, 64), operands, 2), type);
}

LLVMValueRef emit_table(emitter *e, const kfjit_word *words, int count, LLVMValueRef index,
                        LLVMTypeRef type) {
  return read_column(e, e->code, words, count, index, type);
}

LLVMValueRef emit_argument(emitter *e, const kfjit_word *words, int count, LLVMValueRef turn,
                           LLVMTypeRef type) {
  if (count == 1)
    return REMEMBERED(read_column(e, e->entry, words, 1, e->row, type), (intptr_t)e, words->kind,
                      words->index, words->addend, (intptr_t)type);
  return emit_table(e, words, count,
                    LLVMBuildNSWAdd(e->code, LLVMBuildNSWMul(e->code, e->row, int32(e, count), ""), turn, ""),
                    type);
}

LLVMValueRef emit_pointer(emitter *e, kfjit_word address) {
  return emit_argument(e, &address, 1, NULL, LLVMPointerTypeInContext(e->llvm, 0));
}

LLVMValueRef emit_element(emitter *e, LLVMValueRef array, int unit, integer index) {
  return LLVMIsNull(index.value) ? array
                                 : LLVMBuildGEP2(e->code, int_type(e, 8 * unit), array, &index.value, 1, "");
}

LLVMValueRef emit_offset(emitter *e, LLVMValueRef pointer, integer bytes) {
  return emit_element(e, pointer, 1, bytes);
}

LLVMValueRef emit_private(emitter *e, int bytes) {
  LLVMValueRef slot = LLVMBuildAlloca(e->entry, LLVMArrayType2(int_type(e, 8), bytes), "");
  LLVMSetAlignment(slot, VECTOR_BYTES);
  return slot;
}

LLVMValueRef emit_shared(emitter *e, int64_t offset, int64_t end) {
  LLVMValueRef all = LLVMGetNamedGlobal(e->module, SHARED_SYMBOL);
  if (!all) {
    all = LLVMAddGlobalInAddressSpace(e->module, LLVMArrayType2(int_type(e, 8), 0), SHARED_SYMBOL, IR_SHARED);
    LLVMSetAlignment(all, VECTOR_BYTES);
  }
  e->shared_bytes = MAX(e->shared_bytes, (int)end);
  return emit_offset(e, all, literal(e, offset));
}

LLVMValueRef emit_load(emitter *e, LLVMTypeRef type, LLVMValueRef pointer, int alignment) {
  LLVMValueRef load = LLVMBuildLoad2(e->code, type, pointer, "");
  LLVMSetAlignment(load, alignment);
  return load;
}

void emit_store(emitter *e, LLVMValueRef value, LLVMValueRef pointer, int alignment) {
  LLVMSetAlignment(LLVMBuildStore(e->code, value, pointer), alignment);
}

/* LLVM's own intrinsic needs sm_90, though every GPU has the instruction. */
void emit_prefetch(emitter *e, LLVMValueRef pointer) {
  static const char text[] = "prefetch.global.L2 [$0];";
  LLVMTypeRef global = LLVMPointerTypeInContext(e->llvm, IR_GLOBAL),
              type = LLVMFunctionType(LLVMVoidTypeInContext(e->llvm), &global, 1, false);
  LLVMValueRef code =
      LLVMGetInlineAsm(type, text, sizeof text - 1, "l", 1, true, false, LLVMInlineAsmDialectATT, false);
  LLVMValueRef address = LLVMBuildAddrSpaceCast(e->code, pointer, global, "");
  LLVMBuildCall2(e->code, type, code, &address, 1, "");
}

void emit_barrier(emitter *e, team size) {
  if (size == TEAM_WARP) emit_call(e, "llvm.nvvm.bar.warp.sync", NULL, (LLVMValueRef[]){int32(e, -1)}, 1);
  if (size == TEAM_BLOCK)
    emit_call(e, "llvm.nvvm.barrier.cta.sync.aligned.all", NULL, (LLVMValueRef[]){int32(e, 0)}, 1);
}

LLVMBasicBlockRef begin_if(emitter *e, LLVMValueRef condition) {
  if (!condition) return NULL;
  LLVMBasicBlockRef inside = new_block(e), after = new_block(e);
  LLVMBuildCondBr(e->code, condition, inside, after);
  LLVMPositionBuilderAtEnd(e->code, inside);
  return after;
}

LLVMBasicBlockRef begin_else(emitter *e, LLVMBasicBlockRef after) {
  LLVMBasicBlockRef join = new_block(e);
  LLVMBuildBr(e->code, join);
  LLVMPositionBuilderAtEnd(e->code, after);
  return join;
}

void end_if(emitter *e, LLVMBasicBlockRef after) {
  if (!after) return;
  LLVMBuildBr(e->code, after);
  LLVMMoveBasicBlockAfter(after, LLVMGetLastBasicBlock(e->function));
  LLVMPositionBuilderAtEnd(e->code, after);
}

integer begin_loop(emitter *e, int64_t turns) {
  LLVMBasicBlockRef before = LLVMGetInsertBlock(e->code), header = new_block(e);
  end_if(e, header);
  LLVMValueRef turn = LLVMBuildPhi(e->code, int_type(e, 32), "turn");
  LLVMAddIncoming(turn, (LLVMValueRef[]){int32(e, 0)}, &before, 1);
  return (integer){turn, turns - 1};
}

void end_loop(emitter *e, integer turn, integer turns) {
  integer next = plus(e, turn, literal(e, 1));
  LLVMBasicBlockRef latch = LLVMGetInsertBlock(e->code), after = new_block(e);
  LLVMAddIncoming(turn.value, &next.value, &latch, 1);
  LLVMBuildCondBr(e->code, compare(e, LLVMIntSLT, next, turns), LLVMGetInstructionParent(turn.value), after);
  LLVMPositionBuilderAtEnd(e->code, after);
}
