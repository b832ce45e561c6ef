/* Atomic additions of several floats at once. A GPU has an instruction for them, but LLVM's back end makes a
 * loop of compare-and-swap, which is slower and does not flush subnormals as the instruction does. */
#include "frontend/ir.h"
#include "target/target.h"
#include <string.h>

enum { MOST_WORDS = 4 };

static void lower(ir_builder *e, LLVMValueRef atomic, const char *name, unsigned words) {
  static const char *const operands[] = {[1] = "$0, [$1], $2",
                                         [2] = "{$0, $1}, [$2], {$3, $4}",
                                         [4] = "{$0, $1, $2, $3}, [$4], {$5, $6, $7, $8}"};
  static const char *const constraints[] = {
      [1] = "=r,l,r,~{memory}", [2] = "=r,=r,l,r,r,~{memory}", [4] = "=r,=r,=r,=r,l,r,r,r,r,~{memory}"};
  ir_before(e, atomic);
  LLVMTypeRef types[1 + MOST_WORDS] = {e->ptr, e->i32, e->i32, e->i32, e->i32};
  LLVMValueRef inputs[1 + MOST_WORDS] = {LLVMBuildPointerCast(e->b, LLVMGetOperand(atomic, 0), e->ptr, "")};
  LLVMValueRef all = LLVMBuildBitCast(e->b, LLVMGetOperand(atomic, 1), LLVMVectorType(e->i32, words), "");
  for (unsigned i = 0; i < words; i++)
    inputs[1 + i] = LLVMBuildExtractElement(e->b, all, ir_int(e->i32, i), "");
  LLVMTypeRef result = words > 1 ? LLVMStructTypeInContext(e->llvm, types + 1, words, false) : e->i32;
  const char *text = scope_format("atom.add%s%s.%s %s;", strcmp(name, "f32") ? ".noftz" : "",
                                  words == 1   ? ""
                                  : words == 2 ? ".v2"
                                               : ".v4",
                                  name, operands[words]);
  LLVMValueRef code = LLVMGetInlineAsm(LLVMFunctionType(result, types, 1 + words, false), text, strlen(text),
                                       constraints[words], strlen(constraints[words]), true, false,
                                       LLVMInlineAsmDialectATT, false);
  LLVMValueRef old = ir_call(e, code, result, inputs, 1 + words);
  for (unsigned i = 0; i < words; i++)
    all = LLVMBuildInsertElement(e->b, all, words > 1 ? LLVMBuildExtractValue(e->b, old, i, "") : old,
                                 ir_int(e->i32, i), "");
  ir_replace(atomic, LLVMBuildBitCast(e->b, all, LLVMTypeOf(atomic), ""));
}

const char *kfjit_packed_atomic(const kfjit *jit, LLVMValueRef atomic) {
  if (!LLVMIsAAtomicRMWInst(atomic) || ir_kind(atomic) != LLVMVectorTypeKind ||
      LLVMGetAtomicRMWBinOp(atomic) != LLVMAtomicRMWBinOpFAdd ||
      LLVMGetOrdering(atomic) != LLVMAtomicOrderingMonotonic)
    return NULL;
  LLVMTypeRef type = LLVMTypeOf(atomic);
  LLVMTypeKind kind = LLVMGetTypeKind(LLVMGetElementType(type));
  unsigned bytes = LLVMGetVectorSize(type) * (kind == LLVMFloatTypeKind ? 4 : 2);
  if (kind == LLVMDoubleTypeKind || (bytes != 4 && bytes != 8 && bytes != 16) ||
      LLVMGetAlignment(atomic) < bytes)
    return NULL;
  if (jit->device.compute_capability < 90 && (kind != LLVMHalfTypeKind || bytes > 4)) return NULL;
  return kind == LLVMFloatTypeKind ? "f32" : kind == LLVMHalfTypeKind ? "f16x2" : "bf16x2";
}

void kfjit_lower_packed_atomics(const kfjit *jit, LLVMModuleRef ir) {
  ir_builder e = ir_builder_create(ir);
  IR_EACH_FUNCTION (function, ir) {
    IR_EACH_INSTRUCTION (atomic, function) {
      const char *name = kfjit_packed_atomic(jit, atomic);
      if (!name) continue;
      uint64_t bytes = LLVMStoreSizeOfType(e.layout, LLVMTypeOf(atomic));
      lower(&e, atomic, name, bytes == 4 ? 1 : bytes == 8 ? 2 : MOST_WORDS);
    }
  }
}
