/* Turns small memory intrinsics, and loads and stores of whole structs, into accesses of scalars, which
 * analysis can describe and internalization can keep in registers. */
#include "frontend/frontend.h"

enum { LARGEST_COPY = 256, WIDEST_ACCESS = 16 };

static unsigned alignment_at(unsigned alignment, uint64_t offset) {
  while (offset % alignment) alignment /= 2;
  return alignment;
}

static unsigned argument_alignment(LLVMValueRef call, unsigned argument) {
  LLVMAttributeRef align = LLVMGetCallSiteEnumAttribute(call, argument + 1, ir_attribute_kind("align"));
  uint64_t alignment = align ? LLVMGetEnumAttributeValue(align) : 1;
  return alignment < WIDEST_ACCESS ? alignment : WIDEST_ACCESS;
}

static LLVMValueRef repeat_byte(ir_builder *e, LLVMValueRef byte, LLVMTypeRef type) {
  if (LLVMGetTypeKind(type) == LLVMIntegerTypeKind)
    return LLVMBuildMul(e->b, LLVMBuildZExtOrBitCast(e->b, byte, type, ""), ir_int(type, ~0ULL / 255), "");
  LLVMValueRef word = repeat_byte(e, byte, e->i32), vector = LLVMGetPoison(type);
  for (unsigned i = 0; i < LLVMGetVectorSize(type); i++)
    vector = LLVMBuildInsertElement(e->b, vector, word, ir_int(e->i32, i), "");
  return vector;
}

static void split_intrinsic(ir_builder *e, LLVMValueRef call) {
  LLVMValueRef target = LLVMGetOperand(call, 0), source = LLVMGetOperand(call, 1),
               length = LLVMGetOperand(call, 2);
  if (!LLVMIsAConstantInt(length) || LLVMConstIntGetZExtValue(length) > LARGEST_COPY ||
      !LLVMIsNull(LLVMGetOperand(call, 3)))
    return;
  bool fills = LLVMIsAMemSetInst(call);
  unsigned size = LLVMConstIntGetZExtValue(length), width = argument_alignment(call, 0);
  if (!fills) width = alignment_at(width, argument_alignment(call, 1));
  width = alignment_at(width, size);
  LLVMTypeRef type = width == 16 ? LLVMVectorType(e->i32, 4) : LLVMIntTypeInContext(e->llvm, 8 * width);
  /* Every load comes first, since the two sides may overlap. */
  LLVMValueRef values[LARGEST_COPY];
  for (unsigned at = 0; at < size; at += width)
    values[at] =
        fills ? repeat_byte(e, source, type) : ir_load(e, type, ir_byte_offset(e, source, at), width);
  for (unsigned at = 0; at < size; at += width) ir_store(e, values[at], ir_byte_offset(e, target, at), width);
  LLVMInstructionEraseFromParent(call);
}

static bool is_aggregate(LLVMTypeRef type) {
  return LLVMGetTypeKind(type) == LLVMStructTypeKind || LLVMGetTypeKind(type) == LLVMArrayTypeKind;
}

/* Stores `value`, or without one loads, the part of the original access that lies at `offset`. */
static LLVMValueRef access_part(ir_builder *e, LLVMValueRef original, LLVMTypeRef type, uint64_t offset,
                                LLVMValueRef value) {
  if (!is_aggregate(type)) {
    LLVMValueRef address = ir_byte_offset(e, LLVMGetOperand(original, ir_address_operand(original)), offset);
    unsigned alignment = alignment_at(LLVMGetAlignment(original), offset);
    LLVMValueRef access =
        value ? ir_store(e, value, address, alignment) : ir_load(e, type, address, alignment);
    LLVMSetVolatile(access, LLVMGetVolatile(original));
    return access;
  }
  bool array = LLVMGetTypeKind(type) == LLVMArrayTypeKind;
  LLVMValueRef whole = LLVMGetPoison(type);
  for (unsigned i = 0; i < (array ? LLVMGetArrayLength2(type) : LLVMCountStructElementTypes(type)); i++) {
    LLVMTypeRef member = array ? LLVMGetElementType(type) : LLVMStructGetTypeAtIndex(type, i);
    uint64_t at = array ? i * LLVMABISizeOfType(e->layout, member) : LLVMOffsetOfElement(e->layout, type, i);
    LLVMValueRef part = access_part(e, original, member, offset + at,
                                    value ? LLVMBuildExtractValue(e->b, value, i, "") : NULL);
    if (!value) whole = LLVMBuildInsertValue(e->b, whole, part, i, "");
  }
  return whole;
}

kf_status kfjit_split_copies(kfjit *jit, LLVMModuleRef ir) {
  (void)jit;
  ir_builder e = ir_builder_create(ir);
  IR_EACH_FUNCTION (function, ir)
    IR_EACH_INSTRUCTION (instruction, function) {
      ir_before(&e, instruction);
      LLVMValueRef stored = LLVMIsAStoreInst(instruction) ? LLVMGetOperand(instruction, 0) : NULL;
      LLVMTypeRef type = LLVMTypeOf(stored ? stored : instruction);
      if (LLVMIsAMemIntrinsic(instruction))
        split_intrinsic(&e, instruction);
      else if ((stored || LLVMIsALoadInst(instruction)) && is_aggregate(type))
        ir_replace(instruction, access_part(&e, instruction, type, 0, stored));
    }
  return KF_OK;
}
