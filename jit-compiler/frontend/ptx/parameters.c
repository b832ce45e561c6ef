/* PTX declares pointers as integers, structs as bytes, and in LLVM's dialect floats as bits. What is left
 * open is taken from the kernel's C++ name, and only then from the uses: an integer may well be used as a
 * float's bits, and a job converts its numbers to the kind that is found here. A wrong guess at a pointer
 * changes no value, and can only keep a kernel from fusing. */
#include "frontend/ptx/reader.h"
#include <stdlib.h>
#include <string.h>

void ptx_set_byval(LLVMValueRef function, unsigned parameter, LLVMTypeRef type) {
  LLVMAddAttributeAtIndex(
      function, parameter + 1,
      LLVMCreateTypeAttribute(LLVMGetTypeContext(type), ir_attribute_kind("byval"), type));
}

typedef struct inference {
  ir_builder *e;
  ir_map *may_point; /* integers of which a parameter, a loaded word or a pointer is a term */
  ir_map *pointers;  /* integers that an address is based on */
  ir_map *named;     /* for each parameter that the kernel's name describes, the type that it has by that */
} inference;

static void mark_base(inference *in, LLVMValueRef value) {
  if (!ir_map_get(in->may_point, value) || ir_map_get(in->pointers, value) || LLVMTypeOf(value) != in->e->i64)
    return;
  ir_map_put(&in->pointers, value, value);
  LLVMOpcode opcode = ir_opcode(value);
  if (opcode == LLVMPHI || opcode == LLVMSelect) {
    for (int i = 0; i < LLVMGetNumOperands(value); i++) mark_base(in, LLVMGetOperand(value, i));
  } else if (opcode == LLVMAdd || opcode == LLVMSub) {
    bool left = ir_map_get(in->may_point, LLVMGetOperand(value, 0)),
         right = ir_map_get(in->may_point, LLVMGetOperand(value, 1));
    if (left != right && (left || opcode == LLVMAdd)) mark_base(in, LLVMGetOperand(value, right));
  }
}

static bool ends_with(const char *start, const char *end, const char *word) {
  size_t length = strlen(word);
  return (size_t)(end - start) > length && !memcmp(end - length, word, length) &&
         strchr("( ", *(end - length - 1));
}

/* A C++ kernel's name says which parameters are floats and pointers, even of those that it never follows. */
static void mark_by_name(inference *in, LLVMValueRef kernel) {
  char *name = kfjit_demangle(ir_name(kernel));
  unsigned index = LLVMCountParams(kernel);
  int depth = 0;
  for (const char *c = strrchr(name, ')'); c && c > name && index; c--) {
    depth += (*c == ')' || *c == '>') - (*c == '(' || *c == '<');
    if (!depth) break;
    if (depth != 1 || (*c != ',' && (*c != ')' || c[1]))) continue;
    LLVMValueRef parameter = LLVMGetParam(kernel, --index);
    if (c[-1] == '*') mark_base(in, parameter);
    LLVMTypeRef type = LLVMTypeOf(parameter);
    if (type == in->e->i32 && ends_with(name, c, "float")) type = in->e->f32;
    if (type == in->e->i64 && ends_with(name, c, "double")) type = in->e->f64;
    /* Any other name, such as T::type, may stand for either. */
    if (type != LLVMTypeOf(parameter) || ends_with(name, c, "int") || ends_with(name, c, "long"))
      ir_map_put(&in->named, parameter, type);
  }
  scope_free(name);
}

static void find_pointers(inference *in, LLVMValueRef kernel) {
  for (unsigned i = 0; i < LLVMCountParams(kernel); i++)
    if (LLVMTypeOf(LLVMGetParam(kernel, i)) == in->e->i64)
      ir_map_put(&in->may_point, LLVMGetParam(kernel, i), kernel);
  IR_EACH_INSTRUCTION (value, kernel) {
    LLVMOpcode opcode = ir_opcode(value);
    if (LLVMTypeOf(value) == in->e->i64 &&
        (opcode == LLVMLoad || opcode == LLVMPtrToInt || opcode == LLVMExtractElement))
      ir_map_put(&in->may_point, value, value);
  }
  kfjit_spread_over_sums(kernel, &in->may_point);
  IR_EACH_INSTRUCTION (cast, kernel)
    if (LLVMIsAIntToPtrInst(cast)) mark_base(in, LLVMGetOperand(cast, 0));
  mark_by_name(in, kernel);
}

static LLVMTypeRef used_type(inference *in, LLVMValueRef value) {
  ir_builder *e = in->e;
  if (ir_map_get(in->pointers, value)) return e->ptr;
  LLVMTypeRef type = LLVMTypeOf(value), real = type == e->i32 ? e->f32 : type == e->i64 ? e->f64 : type;
  IR_EACH_USE (use, value)
    if (!LLVMIsABitCastInst(LLVMGetUser(use)) || LLVMTypeOf(LLVMGetUser(use)) != real) return type;
  return LLVMGetFirstUse(value) ? real : type;
}

static LLVMTypeRef parameter_type(inference *in, LLVMValueRef parameter, bool untyped) {
  if (ir_map_get(in->pointers, parameter)) return in->e->ptr;
  if (!untyped) return LLVMTypeOf(parameter);
  LLVMTypeRef named = ir_map_get(in->named, parameter);
  return named ? named : used_type(in, parameter);
}

/* nvcc copies a struct's floats as integers at times. */
static bool is_only_stored(LLVMValueRef value) {
  IR_EACH_USE (use, value) {
    LLVMValueRef user = LLVMGetUser(use);
    bool regrouped = LLVMIsAExtractElementInst(user) || LLVMIsAInsertElementInst(user);
    if (regrouped ? !is_only_stored(user) : !LLVMIsAStoreInst(user)) return false;
  }
  return true;
}

typedef struct members {
  LLVMTypeRef *at; /* by offset, what is loaded there */
  bool *computed;  /* by offset, whether that is more than copied */
  uint64_t size;
  bool escapes; /* so that any byte may be read */
} members;

/* Finds the loads at known offsets of a struct, and makes those of pointers load pointers. */
static void find_members(inference *in, LLVMValueRef address, uint64_t offset, members *found) {
  ir_builder *e = in->e;
  value_list users = {0};
  IR_EACH_USE (use, address) PUSH(users, LLVMGetUser(use));
  for (int i = 0; i < users.count; i++) {
    LLVMValueRef user = users.at[i];
    if (LLVMIsAGetElementPtrInst(user) && LLVMGetGEPSourceElementType(user) == e->i8 &&
        LLVMIsAConstantInt(LLVMGetOperand(user, 1))) {
      find_members(in, user, offset + LLVMConstIntGetSExtValue(LLVMGetOperand(user, 1)), found);
      continue;
    }
    LLVMTypeRef type = LLVMIsALoadInst(user) ? used_type(in, user) : NULL;
    uint64_t size = type ? LLVMABISizeOfType(e->layout, type) : 0;
    if (!type || offset >= found->size || size > found->size - offset) {
      found->escapes = true;
      continue;
    }
    if (!found->at[offset] || size > LLVMABISizeOfType(e->layout, found->at[offset]) ||
        (type == e->ptr && found->at[offset] == e->i64))
      found->at[offset] = type;
    found->computed[offset] |= !is_only_stored(user);
    if (type == e->ptr && LLVMTypeOf(user) != type) {
      ir_before(e, user);
      LLVMReplaceAllUsesWith(
          user, LLVMBuildPtrToInt(e->b, ir_load(e, type, address, LLVMGetAlignment(user)), e->i64, ""));
    }
  }
}

/* A packed struct. Bytes that are never read are marked as padding. */
static LLVMTypeRef struct_type(inference *in, LLVMValueRef parameter, uint64_t size) {
  ir_builder *e = in->e;
  members found = {.at = NEW(LLVMTypeRef, size), .size = size, .computed = NEW(bool, size)};
  find_members(in, parameter, 0, &found);
  type_list types = {0};
  for (uint64_t offset = 0, read_until = found.escapes ? size : 0, end = 0; offset < size; offset++) {
    LLVMTypeRef type = found.at[offset];
    uint64_t reach = offset + (type ? LLVMABISizeOfType(e->layout, type) : 0);
    if (reach > read_until) read_until = reach;
    if (offset < end) continue;
    if (!type && offset < read_until) type = offset % 4 || size - offset < 4 ? e->i8 : e->i32;
    if (!type) type = kfjit_padding_type(e);
    LLVMTypeRef element = LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type) : type;
    if ((element == e->i32 || element == e->i64) && !found.computed[offset])
      type = LLVMArrayType2(kfjit_untyped(e, element), element == type ? 1 : LLVMGetVectorSize(type));
    PUSH(types, type);
    end = offset + LLVMABISizeOfType(e->layout, type);
  }
  LLVMTypeRef type = LLVMStructTypeInContext(e->llvm, types.at, types.count, true);
  return type;
}

void ptx_infer_parameters(ir_builder *e, LLVMValueRef kernel, ir_map *untyped) {
  inference in = {.e = e};
  find_pointers(&in, kernel);
  type_list types = {0};
  unsigned count = LLVMCountParams(kernel);
  for (unsigned i = 0; i < count; i++) {
    LLVMTypeRef bytes = ir_byval_type(kernel, i);
    PUSH(types, parameter_type(&in, LLVMGetParam(kernel, i), ir_map_get(untyped, LLVMGetParam(kernel, i))));
    if (bytes && LLVMGetArrayLength2(bytes) <= INT16_MAX)
      ptx_set_byval(kernel, i, struct_type(&in, LLVMGetParam(kernel, i), LLVMGetArrayLength2(bytes)));
  }
  LLVMValueRef typed = LLVMAddFunction(e->ir, "", LLVMFunctionType(e->none, types.at, count, false));
  LLVMSetFunctionCallConv(typed, LLVMPTXKernelCallConv);
  ir_copy_attributes(kernel, typed, LLVMAttributeFunctionIndex);
  ir_move_body(e, kernel, typed);
  for (unsigned i = 0; i < count; i++) {
    LLVMValueRef old = LLVMGetParam(kernel, i), value = LLVMGetParam(typed, i);
    ir_add_attribute(typed, i + 1, "noundef", 0);
    if (ir_byval_type(kernel, i)) ir_copy_attributes(kernel, typed, i + 1);
    value = (ir_kind(value) == LLVMPointerTypeKind ? LLVMBuildPointerCast
                                                   : LLVMBuildBitCast)(e->b, value, LLVMTypeOf(old), "");
    LLVMReplaceAllUsesWith(old, value);
  }
  char *name = scope_format("%s", ir_name(kernel));
  LLVMDeleteFunction(kernel);
  LLVMSetValueName2(typed, name, strlen(name));
  scope_free(name);
  ir_map_free(&in.may_point);
  ir_map_free(&in.pointers);
  ir_map_free(&in.named);
}
