/* One view of floating-point arithmetic, whether the reader made it plain IR or kept it as PTX.
 *
 * Halves have no literals in PTX. Their constants come from a cvt, which ptxas works out, so a factor of 1
 * can hide behind a conversion and the packing of two lanes. */
#include "frontend/contraction/contraction.h"
#include <math.h>
#include <stdio.h>

/* An open instruction calls a function named after its opcode, with its operands and its position. */
#define OPEN "kfuse.open."

static const struct float_type {
  const char *name;
  uint64_t one, sign;
} types[] = {{"f32", 0x3F800000, 0x80000000}, {"f64", 0x3FF0000000000000, 0x8000000000000000},
             {"f16", 0x3C00, 0x8000},         {"f16x2"},
             {"bf16", 0x3F80, 0x8000},        {"bf16x2"}};

static const struct float_type *find_type(const char *name) {
  for (size_t i = 0; i < KF_COUNT(types); i++)
    if (!strcmp(name, types[i].name)) return &types[i];
  return NULL;
}

LLVMValueRef contraction_keep(ptx_reader *r, ptx_type type) {
  static const char *const attributes[] = {"memory", "nounwind", "willreturn"};
  int count = r->instruction.operand_count - 1;
  LLVMValueRef arguments[PTX_MAX_OPERANDS];
  for (int i = 0; i < count; i++) arguments[i] = ptx_read(r, i + 1, type);
  arguments[count] = ir_int(r->e.i32, r->instruction.name - r->tokens.at);
  char name[sizeof OPEN + PTX_LONGEST_OPCODE];
  snprintf(name, sizeof name, OPEN "%s", r->instruction.text);
  bool is_new = !LLVMGetNamedFunction(r->e.ir, name);
  LLVMValueRef call = ir_call_named(&r->e, name, ptx_llvm_type(r, type), arguments, count + 1);
  for (size_t i = 0; i < KF_COUNT(attributes) && is_new; i++)
    ir_add_attribute(LLVMGetCalledValue(call), LLVMAttributeFunctionIndex, attributes[i], 0);
  return call;
}

const char *arithmetic_open_opcode(LLVMValueRef value) { return ir_skip(ir_callee_name(value), OPEN); }

unsigned arithmetic_position(LLVMValueRef value) {
  if (!arithmetic_open_opcode(value)) return 0;
  return LLVMConstIntGetZExtValue(LLVMGetOperand(value, LLVMGetNumArgOperands(value) - 1));
}

LLVMValueRef arithmetic_without_casts(LLVMValueRef value) {
  while (ir_opcode(value) == LLVMBitCast) value = LLVMGetOperand(value, 0);
  return value;
}

/* The name and modifiers of an open instruction or of inline PTX, or "". */
static void copy_opcode(LLVMValueRef value, char opcode[PTX_LONGEST_OPCODE]) {
  size_t length;
  const char *text = ir_called_asm(value) ? LLVMGetInlineAsmAsmString(ir_called_asm(value), &length)
                                          : arithmetic_open_opcode(value);
  if (!text) text = "";
  snprintf(opcode, PTX_LONGEST_OPCODE, "%.*s", (int)strcspn(text, " "), text);
}

static arithmetic plain_arithmetic(LLVMValueRef value) {
  bool multiplies = ir_opcode(value) == LLVMFMul;
  return (arithmetic){.operation = multiplies ? ARITHMETIC_MUL : ARITHMETIC_NEG,
                      .type = types[ir_kind(value) == LLVMDoubleTypeKind].name,
                      .operands = {LLVMGetOperand(value, 0), multiplies ? LLVMGetOperand(value, 1) : NULL}};
}

static int operation_of(const char *opcode, bool open) {
  bool directed = strstr(opcode, ".rz") || strstr(opcode, ".rm") || strstr(opcode, ".rp");
  if (open && ir_name_in(opcode, "add")) return ARITHMETIC_ADD;
  if (open && ir_name_in(opcode, "sub")) return ARITHMETIC_SUB;
  if (open && ir_name_in(opcode, "div")) return ARITHMETIC_DIV;
  if (open && ir_name_in(opcode, "rcp")) return ARITHMETIC_RCP;
  if (!directed && ir_name_in(opcode, "mul")) return ARITHMETIC_MUL;
  if (ir_name_in(opcode, "neg") && !strstr(opcode, "bf16x2")) return ARITHMETIC_NEG;
  return strcmp(opcode, "cvt.ftz.f32.f32") ? ARITHMETIC_OTHER : ARITHMETIC_CVT;
}

arithmetic arithmetic_of(LLVMValueRef value) {
  if (ir_opcode(value) == LLVMFMul || ir_opcode(value) == LLVMFNeg) return plain_arithmetic(value);
  char opcode[PTX_LONGEST_OPCODE];
  copy_opcode(value, opcode);
  const struct float_type *type = NULL;
  char modifiers[PTX_LONGEST_OPCODE], *rest = strcpy(modifiers, opcode);
  while (rest && !type) type = find_type(strsep(&rest, "."));
  if (!type) return (arithmetic){0};
  bool open = arithmetic_position(value);
  return (arithmetic){.operation = operation_of(opcode, open),
                      .type = type->name,
                      .open = open,
                      .flushes = strstr(opcode, ".ftz"),
                      .saturates = strstr(opcode, ".sat"),
                      .full = strstr(opcode, ".full"),
                      .operands = {LLVMGetOperand(value, 0), LLVMGetNumArgOperands(value) - open > 1
                                                                 ? LLVMGetOperand(value, 1)
                                                                 : NULL}};
}

static double number_of_bits(LLVMValueRef bits, const char *name) {
  const struct float_type *type = find_type(name);
  uint64_t word = LLVMConstIntGetZExtValue(bits);
  if (type && type->one && (word & ~type->sign) == type->one) return word & type->sign ? -1 : 1;
  float single;
  memcpy(&single, &(uint32_t){word}, sizeof single);
  return type == &types[0] ? single : 0;
}

/* The operand of the only conversions to a half that ptxas works out, or NULL. */
static LLVMValueRef narrowed_operand(LLVMValueRef value, const char **from) {
  char opcode[PTX_LONGEST_OPCODE];
  copy_opcode(value, opcode);
  if (!ir_name_in(opcode, "cvt.rn.f16.f32 cvt.rn.f16.f64 cvt.rn.bf16.f32 cvt.rn.bf16.f64")) return NULL;
  *from = types[strstr(opcode, "f64") != NULL].name;
  return LLVMGetOperand(value, 0);
}

static bool packs_literals(LLVMValueRef value) {
  double lane;
  LLVMOpcode opcode = ir_opcode(value);
  if (opcode == LLVMOr)
    return packs_literals(LLVMGetOperand(value, 0)) && packs_literals(LLVMGetOperand(value, 1));
  return opcode == LLVMShl || opcode == LLVMZExt ? packs_literals(LLVMGetOperand(value, 0))
                                                 : arithmetic_literal(value, "f16", &lane);
}

bool arithmetic_literal(LLVMValueRef value, const char *type, double *number) {
  const double coarsest_rounding = 0x1p-7;
  value = arithmetic_without_casts(value);
  const char *from;
  LLVMValueRef wide = narrowed_operand(value, &from);
  LLVMBool inexact;
  *number = 0;
  if (wide)
    return arithmetic_literal(wide, from, number) &&
           (fabs(*number) == 1 || fabs(fabs(*number) - 1) > coarsest_rounding);
  if (LLVMIsAConstantInt(value)) *number = number_of_bits(value, type);
  if (LLVMIsAConstantFP(value) && !arithmetic_is_half(type))
    *number = LLVMConstRealGetDouble(value, &inexact);
  return LLVMIsAConstantInt(value) || LLVMIsAConstantFP(value) ||
         (arithmetic_is_pair(type) && packs_literals(value));
}

static bool is_constant_within(LLVMValueRef value, int depth) {
  if (LLVMIsAConstant(value)) return true;
  if (!LLVMIsAInstruction(value)) return false;
  int count = ir_opcode(value) == LLVMCall ? (int)LLVMGetNumArgOperands(value) : LLVMGetNumOperands(value);
  char opcode[PTX_LONGEST_OPCODE];
  const char *from;
  copy_opcode(value, opcode);
  if (ir_skip(opcode, "cvt.") && ir_kind(value) == LLVMIntegerTypeKind && strstr(opcode, "f16") &&
      !narrowed_operand(value, &from))
    return false;
  bool computes = LLVMIsABinaryOperator(value) || LLVMIsACastInst(value) || ir_opcode(value) == LLVMFNeg ||
                  ir_called_asm(value) ||
                  (*ir_callee_name(value) && ir_touches_no_memory(LLVMGetCalledValue(value)));
  if (!computes || !count || !depth) return false;
  for (int i = 0; i < count; i++)
    if (!is_constant_within(LLVMGetOperand(value, i), depth - 1)) return false;
  return true;
}

bool arithmetic_is_constant(LLVMValueRef value) {
  enum { DEEPEST_CONSTANT = 12 };
  return is_constant_within(value, DEEPEST_CONSTANT);
}

static bool is_parameter(LLVMValueRef value) {
  return LLVMIsAArgument(value) && ir_is_kernel(LLVMGetParamParent(value));
}

static bool loads_from_known_place(LLVMValueRef load) {
  LLVMValueRef address = LLVMGetOperand(load, 0);
  bool is_constant_memory = ir_space(address) == IR_CONSTANT;
  for (;;) {
    LLVMOpcode opcode = LLVMIsAConstantExpr(address) ? LLVMGetConstOpcode(address) : ir_opcode(address);
    bool offsets =
        (opcode == LLVMAdd || opcode == LLVMGetElementPtr) && LLVMIsAConstant(LLVMGetOperand(address, 1));
    if (!offsets && opcode != LLVMIntToPtr && opcode != LLVMPtrToInt) break;
    address = LLVMGetOperand(address, 0);
  }
  if (is_constant_memory) return LLVMIsAGlobalVariable(address);
  for (unsigned i = 0; is_parameter(address) && i < LLVMCountParams(ir_function_of(load)); i++)
    if (LLVMGetParam(ir_function_of(load), i) == address) return ir_byval_type(ir_function_of(load), i);
  return false;
}

static bool may_be_equal(LLVMValueRef a, LLVMValueRef b, const char *type) {
  double x, y;
  a = arithmetic_without_casts(a), b = arithmetic_without_casts(b);
  if (arithmetic_literal(a, type, &x) && arithmetic_literal(b, type, &y)) return x == y;
  return a == b || (LLVMIsALoadInst(a) && LLVMIsALoadInst(b) && LLVMGetOperand(a, 0) == LLVMGetOperand(b, 0));
}

static LLVMValueRef only_incoming(LLVMValueRef phi) {
  for (unsigned i = 1; i < LLVMCountIncoming(phi); i++)
    if (!may_be_equal(LLVMGetIncomingValue(phi, 0), LLVMGetIncomingValue(phi, i), "")) return NULL;
  return LLVMCountIncoming(phi) > 1 ? LLVMGetIncomingValue(phi, 0) : NULL;
}

/* The operand of what only moves bits or changes a sign, or NULL. */
static LLVMValueRef moved_operand(LLVMValueRef value, bool is_eager) {
  char opcode[PTX_LONGEST_OPCODE];
  copy_opcode(value, opcode);
  arithmetic a = arithmetic_of(value);
  if (a.operation == ARITHMETIC_NEG || a.operation == ARITHMETIC_CVT ||
      (ir_name_in(opcode, "abs") && (is_eager || !strstr(opcode, "bf16"))) ||
      ir_name_in(ir_callee_name(value), "llvm.fabs"))
    return LLVMGetOperand(value, 0);
  double factor;
  for (int side = 0; side < 2 && a.operation == ARITHMETIC_MUL && !a.saturates; side++)
    if (arithmetic_literal(a.operands[side], a.type, &factor) && (factor == 1 || (factor == -1 && a.open)))
      return a.operands[!side];
  LLVMValueRef first =
      LLVMIsAInstruction(value) && LLVMGetNumOperands(value) ? LLVMGetOperand(value, 0) : NULL;
  switch (ir_opcode(value)) {
  case LLVMPHI: return is_eager ? only_incoming(value) : NULL;
  case LLVMBitCast:
  case LLVMExtractElement: return first;
  case LLVMTrunc:
    return ir_opcode(first) == LLVMLShr && LLVMIsAConstant(LLVMGetOperand(first, 1))
               ? LLVMGetOperand(first, 0)
               : first;
  default: return NULL;
  }
}

bool arithmetic_is_fixed(LLVMValueRef value, const char *type, bool is_eager) {
  double number;
  for (; value; value = moved_operand(value, is_eager)) {
    if (is_eager ? arithmetic_is_constant(value) : arithmetic_literal(value, type, &number)) return true;
    if (is_parameter(value) || (LLVMIsALoadInst(value) && loads_from_known_place(value))) return true;
  }
  return false;
}

bool arithmetic_may_be_alike(const arithmetic *a, const arithmetic *b) {
  if (a->operation != b->operation) return false;
  if (!a->operands[1]) return may_be_equal(a->operands[0], b->operands[0], a->type);
  bool commutes = a->operation == ARITHMETIC_ADD || a->operation == ARITHMETIC_MUL;
  for (int crossed = 0; crossed <= commutes; crossed++)
    if (may_be_equal(a->operands[0], b->operands[crossed], a->type) &&
        may_be_equal(a->operands[1], b->operands[!crossed], a->type))
      return true;
  return false;
}
