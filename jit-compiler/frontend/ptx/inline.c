/* Lifts each piece of inline PTX to a function of its operands, for the inliner to put in its place. */
#include "frontend/ptx/reader.h"
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPERANDS = 64 };
#define OPERAND "%%kfuse_operand_"

/* On a lifted function: it declares a register or names the carry flag, which another piece may use. */
#define LEAKS "kfuse-leaks"

/* Names each $N as a register, and undoes LLVM's escapes. */
static char *name_operands(const char *text, size_t length) {
  char *result = NULL;
  size_t size;
  FILE *out = open_memstream(&result, &size);
  if (!out) require(kf_out_of_memory());
  for (const char *end = text + length; text < end; text++) {
    const char *rest = text + 1;
    if (*text != '$' || *rest == '$') {
      fputc(*text, out);
      text += *text == '$';
    } else if (*rest == '(' || *rest == '|' || *rest == ')') {
      fputc(*rest == '(' ? '{' : *rest == ')' ? '}' : '|', out), text++;
    } else if (*rest == '{') {
      fprintf(out, rest[1] == ':' ? "%lu" : OPERAND "%lu", strtoul(rest + 1, NULL, 10));
      text = rest + strcspn(rest, "}");
    } else {
      fprintf(out, OPERAND);
    }
  }
  bool failed = fclose(out) || !result;
  scope_defer(result, free);
  if (failed) require(kf_out_of_memory());
  return result;
}

static bool fits_register(ir_builder *e, LLVMTypeRef type) {
  LLVMTypeKind kind = LLVMGetTypeKind(type);
  if (kind == LLVMVectorTypeKind && LLVMGetTypeKind(LLVMGetElementType(type)) == LLVMPointerTypeKind)
    return false;
  return kind != LLVMStructTypeKind && kind != LLVMArrayTypeKind && kind != LLVMScalableVectorTypeKind &&
         LLVMTypeIsSized(type) && LLVMSizeOfTypeInBits(e->layout, type) <= 64;
}

static LLVMTypeRef output_type(LLVMTypeRef result, unsigned index) {
  return LLVMGetTypeKind(result) == LLVMStructTypeKind ? LLVMStructGetTypeAtIndex(result, index) : result;
}

/* Makes a register for each operand, and returns how many are outputs. An input that is tied to an output
 * shares its register. */
static unsigned define_operands(ptx_reader *r, LLVMValueRef code, ptx_symbol registers[MAX_OPERANDS]) {
  size_t length;
  const char *constraint = LLVMGetInlineAsmConstraintString(code, &length);
  LLVMTypeRef result = LLVMGetReturnType(LLVMGetInlineAsmFunctionType(code));
  unsigned outputs = 0;
  for (unsigned i = 0; *constraint && *constraint != '~'; i++) {
    size_t span = strcspn(constraint, ",");
    if (i == MAX_OPERANDS || memchr(constraint, '*', span))
      ptx_reject(r, "with an operand that is no register");
    LLVMValueRef input = *constraint == '=' ? NULL : LLVMGetParam(r->function, i - outputs);
    LLVMTypeRef type = input ? LLVMTypeOf(input) : output_type(result, outputs++);
    if (!fits_register(&r->e, type)) ptx_reject(r, "with an operand wider than 64 bits");
    /* Addresses are integers, and an operand that is narrower than its register is extended. */
    if (LLVMGetTypeKind(type) == LLVMPointerTypeKind) type = r->e.i64;
    unsigned long tied = isdigit((unsigned char)*constraint) ? strtoul(constraint, NULL, 10) : outputs;
    registers[i] =
        tied < outputs ? registers[tied] : (ptx_symbol){PTX_REGISTER, ptx_stack_slot(r, type, 8), type, 0};
    if (input)
      LLVMBuildStore(r->e.b, ptx_convert_bits(r, input, registers[i].type, false), registers[i].value);
    char name[32];
    ptx_define(r, name, snprintf(name, sizeof name, OPERAND "%u", i), registers[i]);
    constraint += span + (constraint[span] == ',');
  }
  return outputs;
}

static void lift_body(ptx_reader *r, void *code) {
  ir_builder *e = &r->e;
  ptx_symbol registers[MAX_OPERANDS];
  unsigned outputs = define_operands(r, code, registers);
  ptx_open_scope(r);
  ptx_lift_statements(r);
  if (r->at->kind != PTX_END) ptx_reject(r, "`}`");
  if (r->scopes[r->depth] || r->carry) ir_add_string_attribute(r->function, LEAKS, "");
  LLVMTypeRef type = LLVMGetReturnType(LLVMGetInlineAsmFunctionType(code));
  LLVMValueRef result = outputs ? LLVMGetPoison(type) : NULL;
  for (unsigned i = 0; i < outputs; i++) {
    LLVMValueRef value = LLVMBuildLoad2(e->b, registers[i].type, registers[i].value, "");
    value = ptx_convert_bits(r, value, output_type(type, i), false);
    result = LLVMTypeOf(value) == type ? value : LLVMBuildInsertValue(e->b, result, value, i, "");
  }
  ptx_finish_function(r, result);
}

/* The function holds a call that KFJIT_UNKNOWN_PTX marks if the code could not be lifted. */
static LLVMValueRef lift(kfjit *jit, LLVMModuleRef ir, LLVMValueRef code, bool emulates) {
  size_t length;
  const char *template = LLVMGetInlineAsmAsmString(code, &length);
  char *text = name_operands(template, length);
  ptx_reader r;
  ptx_reader_create(jit, ir, text, strlen(text), &r);
  r.is_inline = true, r.emulates = emulates, r.volatile_asm = LLVMGetInlineAsmHasSideEffects(code);
  LLVMValueRef function = r.function = LLVMAddFunction(ir, "", LLVMGetInlineAsmFunctionType(code));
  LLVMSetLinkage(r.function, LLVMPrivateLinkage);
  ir_add_attribute(r.function, LLVMAttributeFunctionIndex, "alwaysinline", 0);
  ir_add_attribute(r.function, LLVMAttributeFunctionIndex, "convergent", 0);
  LLVMPositionBuilderAtEnd(r.e.b, LLVMAppendBasicBlockInContext(r.e.llvm, r.function, ""));
  if (!ptx_try(&r, lift_body, code)) ptx_build_unknown(&r.e, r.reason);
  ptx_reader_destroy(&r);
  return function;
}

static void replace_calls(value_list calls, ir_map *lifted) {
  /* If one piece stays, so must those that it may depend on. */
  const char *first_unknown = NULL;
  for (int i = 0; i < calls.count && !first_unknown; i++)
    first_unknown = ptx_find_unknown(ir_map_get(lifted, ir_called_asm(calls.at[i])));
  for (int i = 0; i < calls.count; i++) {
    LLVMValueRef call = calls.at[i], function = ir_map_get(lifted, ir_called_asm(call));
    const char *unknown = ptx_find_unknown(function);
    if (!unknown && ir_string_attribute(function, LEAKS)) unknown = first_unknown;
    if (unknown) {
      ir_add_string_attribute(call, KFJIT_UNKNOWN_PTX, unknown);
    } else {
      LLVMRemoveCallSiteEnumAttribute(call, LLVMAttributeFunctionIndex, ir_attribute_kind("memory"));
      LLVMSetOperand(call, LLVMGetNumOperands(call) - 1, function);
    }
  }
}

static kf_status lift_all(kfjit *jit, LLVMModuleRef ir, bool emulates) {
  ir_map *lifted = NULL;
  LLVMValueRef last = LLVMGetLastFunction(ir);
  value_list calls = {0}, made = {0};
  IR_EACH_FUNCTION (function, ir) {
    calls.count = 0;
    IR_EACH_INSTRUCTION (call, function) {
      LLVMValueRef code = ir_called_asm(call);
      if (!code || ir_string_attribute(call, KFJIT_UNKNOWN_PTX)) continue;
      /* So that it goes if its result is unused, as with the scratch address of cooperative groups. */
      if (!LLVMGetInlineAsmHasSideEffects(code))
        ir_add_attribute(call, LLVMAttributeFunctionIndex, "willreturn", 0);
      PUSH(calls, call);
      if (ir_map_get(lifted, code)) continue;
      LLVMValueRef result = lift(jit, ir, code, emulates);
      ir_map_put(&lifted, code, result);
      PUSH(made, result);
    }
    replace_calls(calls, lifted);
    if (function == last) break;
  }
  for (int i = 0; i < made.count; i++)
    if (!LLVMGetFirstUse(made.at[i])) LLVMDeleteFunction(made.at[i]);
  ir_map_free(&lifted);
  return KF_OK;
}

kf_status kfjit_place_carry_flags(kfjit *jit, LLVMModuleRef ir) {
  (void)jit;
  LLVMValueRef flag = LLVMGetNamedGlobal(ir, PTX_CARRY);
  if (!flag) return KF_OK;
  ir_builder e = ir_builder_create(ir);
  ir_map *slots = NULL;
  for (LLVMUseRef use; (use = LLVMGetFirstUse(flag));) {
    LLVMValueRef access = LLVMGetUser(use), function = ir_function_of(access);
    ir_before(&e, ir_first(function));
    if (!ir_map_get(slots, function)) ir_map_put(&slots, function, LLVMBuildAlloca(e.b, e.i1, ""));
    LLVMSetOperand(access, ir_address_operand(access), ir_map_get(slots, function));
  }
  ir_map_free(&slots);
  LLVMDeleteGlobal(flag);
  return KF_OK;
}

kf_status kfjit_lift_inline_ptx(kfjit *jit, LLVMModuleRef ir) { return lift_all(jit, ir, false); }
kf_status kfjit_emulate_inline_ptx(kfjit *jit, LLVMModuleRef ir) { return lift_all(jit, ir, true); }
