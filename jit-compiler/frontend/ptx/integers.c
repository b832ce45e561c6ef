/* Integer arithmetic. It wraps, so nothing here is marked nsw or nuw. */
#include "frontend/ptx/reader.h"

#define INTEGERS "u16 u32 u64 s16 s32 s64"

/* a + b or a - b, with the carry flag taken in and given out as the instruction says. A GPU subtracts by
 * adding the complement, so after a subtraction the flag means no borrow. nvcc relies on that. */
static LLVMValueRef add_with_carry(ptx_reader *r, LLVMOpcode opcode, LLVMValueRef a, LLVMValueRef b,
                                   bool takes) {
  ir_builder *e = &r->e;
  bool gives = ptx_take(r, "cc"), subtracts = opcode == LLVMSub;
  LLVMValueRef partial = LLVMBuildBinOp(e->b, opcode, a, b, ""), result = partial;
  if (takes) {
    LLVMValueRef flag = LLVMBuildLoad2(e->b, e->i1, ptx_carry_flag(r), "");
    if (subtracts) flag = LLVMBuildNot(e->b, flag, "");
    result = LLVMBuildBinOp(e->b, opcode, partial, LLVMBuildZExt(e->b, flag, LLVMTypeOf(a), ""), "");
  }
  if (!gives) return result;
  LLVMIntPredicate wrapped = subtracts ? LLVMIntUGT : LLVMIntULT;
  LLVMValueRef out = LLVMBuildOr(e->b, LLVMBuildICmp(e->b, wrapped, partial, a, ""),
                                 LLVMBuildICmp(e->b, wrapped, result, partial, ""), "");
  LLVMBuildStore(e->b, subtracts ? LLVMBuildNot(e->b, out, "") : out, ptx_carry_flag(r));
  return result;
}

/* Lifts an instruction on two 16-bit lanes, which is a sum if it has no intrinsic, and says whether it is
 * one. */
static bool lift_pair(ptx_reader *r, const char *intrinsic) {
  if (r->instruction.types[0].lanes != 2) return false;
  ptx_type type = ptx_type_in(r, 0, "u16x2 s16x2");
  bool relu = intrinsic && type.kind == 's' && ptx_take(r, "relu");
  if (!r->emulates) {
    ptx_write(r, ptx_keep(r, type, type));
    return true;
  }
  LLVMValueRef results[2];
  for (unsigned lane = 0; lane < 2; lane++) {
    LLVMValueRef a = ptx_lane(r, ptx_read(r, 1, type), type, lane),
                 b = ptx_lane(r, ptx_read(r, 2, type), type, lane);
    results[lane] =
        intrinsic ? ir_call_overloaded(&r->e, intrinsic, IR_VALUES(a, b)) : LLVMBuildAdd(r->e.b, a, b, "");
    if (relu)
      results[lane] = ir_call_overloaded(&r->e, "llvm.smax", IR_VALUES(results[lane], ir_int(r->e.i16, 0)));
  }
  ptx_write(r, ptx_pack(r, results, 2));
  return true;
}

static void lift_sum(ptx_reader *r, int which) {
  ptx_need_operands(r, 3);
  if (which == 0 && lift_pair(r, NULL)) return;
  ptx_type type = ptx_type_in(r, 0, INTEGERS);
  LLVMValueRef a = ptx_read(r, 1, type), b = ptx_read(r, 2, type);
  if (which < 2 && type.kind == 's' && ptx_take(r, "sat"))
    ptx_write(r, ir_call_overloaded(&r->e, which ? "llvm.ssub.sat" : "llvm.sadd.sat", IR_VALUES(a, b)));
  else
    ptx_write(r, add_with_carry(r, which % 2 ? LLVMSub : LLVMAdd, a, b, which >= 2));
}

static void lift_product(ptx_reader *r, int which) {
  enum { MUL, MUL24, MAD, MAD24, MADC };
  enum { LOW, HIGH, WIDE };
  ir_builder *e = &r->e;
  bool short_factors = which == MUL24 || which == MAD24;
  ptx_need_operands(r, which >= MAD ? 4 : 3);
  ptx_type type = ptx_type_in(r, 0, short_factors ? "u32 s32" : INTEGERS),
           wide = PTX_TYPE(type.kind, 2 * type.bits);
  int part = ptx_take_one(r, type.bits == 64 || short_factors ? "lo hi" : "lo hi wide");
  if (part < 0) ptx_unknown(r);
  LLVMValueRef factors[2];
  for (int i = 0; i < 2; i++) {
    factors[i] = ptx_read(r, i + 1, type);
    if (short_factors) factors[i] = LLVMBuildTrunc(e->b, factors[i], LLVMIntTypeInContext(e->llvm, 24), "");
    factors[i] =
        ptx_convert_bits(r, factors[i], ptx_llvm_type(r, part == LOW ? type : wide), type.kind == 's');
  }
  LLVMValueRef product = LLVMBuildMul(e->b, factors[0], factors[1], "");
  if (part == HIGH) {
    product = LLVMBuildLShr(e->b, product, ir_int(LLVMTypeOf(product), short_factors ? 16 : type.bits), "");
    product = LLVMBuildTrunc(e->b, product, ptx_llvm_type(r, type), "");
  }
  if (which >= MAD && part == HIGH && type.kind == 's' && ptx_take(r, "sat"))
    product = ir_call_overloaded(e, "llvm.sadd.sat", IR_VALUES(product, ptx_read(r, 3, type)));
  else if (which >= MAD)
    product = add_with_carry(r, LLVMAdd, product, ptx_read(r, 3, part == WIDE ? wide : type), which == MADC);
  ptx_write(r, product);
}

static void lift_quotient(ptx_reader *r, int remainder) {
  static const LLVMOpcode opcodes[2][2] = {{LLVMUDiv, LLVMSDiv}, {LLVMURem, LLVMSRem}};
  ptx_need_operands(r, 3);
  ptx_type type = ptx_type_in(r, 0, INTEGERS);
  LLVMValueRef a = ptx_read(r, 1, type), b = ptx_read(r, 2, type);
  ptx_write(r, kfjit_build_division(&r->e, opcodes[remainder][type.kind == 's'], a, b));
}

static const char *extreme_name(bool maximum, ptx_type type) {
  static const char *const names[2][2] = {{"llvm.umin", "llvm.smin"}, {"llvm.umax", "llvm.smax"}};
  return names[maximum][type.kind == 's'];
}

static LLVMValueRef extreme(ptx_reader *r, bool maximum, ptx_type type, LLVMValueRef a, LLVMValueRef b) {
  return ir_call_overloaded(&r->e, extreme_name(maximum, type), IR_VALUES(a, b));
}

LLVMValueRef ptx_saturate(ptx_reader *r, LLVMValueRef value, ptx_type range) {
  uint64_t highest = ~0ULL >> (64 - range.bits + (range.kind == 's'));
  value = ir_call_overloaded(&r->e, "llvm.smin",
                             IR_VALUES(value, LLVMConstInt(LLVMTypeOf(value), highest, false)));
  return ir_call_overloaded(&r->e, "llvm.smax",
                            IR_VALUES(value, ir_int(LLVMTypeOf(value), range.kind == 's' ? ~highest : 0)));
}

static void lift_extreme(ptx_reader *r, int which) {
  enum { MIN, MAX, SAD };
  ptx_need_operands(r, which == SAD ? 4 : 3);
  if (which != SAD && lift_pair(r, extreme_name(which == MAX, r->instruction.types[0]))) return;
  ptx_type type = ptx_type_in(r, 0, INTEGERS);
  LLVMValueRef a = ptx_read(r, 1, type), b = ptx_read(r, 2, type),
               result = extreme(r, which != MIN, type, a, b);
  if (which == SAD) {
    result = LLVMBuildSub(r->e.b, result, extreme(r, false, type, a, b), "");
    result = LLVMBuildAdd(r->e.b, result, ptx_read(r, 3, type), "");
  } else if (type.kind == 's' && ptx_take(r, "relu")) {
    result = extreme(r, true, type, result, LLVMConstNull(LLVMTypeOf(result)));
  }
  ptx_write(r, result);
}

static void lift_sign(ptx_reader *r, int negates) {
  ptx_need_operands(r, 2);
  LLVMValueRef a = ptx_read(r, 1, ptx_type_in(r, 0, "s16 s32 s64"));
  ptx_write(r, negates ? LLVMBuildNeg(r->e.b, a, "")
                       : ir_call_overloaded(&r->e, "llvm.abs", IR_VALUES(a, ir_int(r->e.i1, 0))));
}

/* dp4a, or dp2a, whose first operand is two halves and meets the low or the high bytes of the second. */
static void lift_dot_product(ptx_reader *r, int by_halves) {
  ptx_need_operands(r, 4);
  unsigned lanes = by_halves ? 2 : 4,
           first_byte = by_halves && !ptx_take(r, "lo") && ptx_take(r, "hi") ? 2 : 0;
  ptx_type types[] = {ptx_type_in(r, 0, "u32 s32"), ptx_type_in(r, 1, "u32 s32")};
  if (!r->emulates) {
    ptx_write(r, ptx_keep(r, PTX_U32, PTX_U32));
    return;
  }
  LLVMValueRef sum = ptx_read(r, 3, PTX_U32), factors[2];
  for (unsigned lane = 0; lane < lanes; lane++) {
    factors[0] = ptx_lane(r, ptx_read(r, 1, PTX_U32), (ptx_type){'b', 32 / lanes, lanes}, lane);
    factors[1] = ptx_lane(r, ptx_read(r, 2, PTX_U32), (ptx_type){'b', 8, 4}, first_byte + lane);
    for (int i = 0; i < 2; i++) factors[i] = ptx_convert_bits(r, factors[i], r->e.i32, types[i].kind == 's');
    sum = LLVMBuildAdd(r->e.b, sum, LLVMBuildMul(r->e.b, factors[0], factors[1], ""), "");
  }
  ptx_write(r, sum);
}

/* Saturates two integers, and shifts them into the last operand from below. */
static void lift_packing(ptx_reader *r) {
  ir_builder *e = &r->e;
  int which = ptx_take_one(r, "u2 s2 u4 s4 u8 s8 u16 s16");
  if (which < 0 || !ptx_take(r, "sat") || !ptx_take(r, "s32")) ptx_unknown(r);
  ptx_type range = PTX_TYPE(which % 2 ? 's' : 'u', 2U << which / 2);
  bool has_rest = range.bits < 16 && ptx_take(r, "b32");
  ptx_need_operands(r, 3 + has_rest);
  if (!r->emulates) {
    ptx_write(r, ptx_keep(r, PTX_U32, PTX_U32));
    return;
  }
  LLVMValueRef result = has_rest ? ptx_read(r, 3, PTX_U32) : ir_int(e->i32, 0);
  for (int i = 1; i <= 2; i++) {
    LLVMValueRef field = LLVMBuildAnd(e->b, ptx_saturate(r, ptx_read(r, i, PTX_U32), range),
                                      ir_int(e->i32, (1U << range.bits) - 1), "");
    result = LLVMBuildOr(e->b, LLVMBuildShl(e->b, result, ir_int(e->i32, range.bits), ""), field, "");
  }
  ptx_write(r, result);
}

static void lift_conversion(ptx_reader *r, int which) {
  (void)which;
  if (ptx_take(r, "pack")) {
    lift_packing(r);
    return;
  }
  ptx_need_operands(r, 2);
  ptx_type to = ptx_type_in(r, 0, "u8 s8 " INTEGERS), from = ptx_type_in(r, 1, "u8 s8 " INTEGERS);
  LLVMValueRef value = ptx_read(r, 1, from);
  if (ptx_take(r, "sat"))
    value = ptx_saturate(
        r,
        ptx_convert_bits(r, value, LLVMIntTypeInContext(r->e.llvm, 2 * MAX(MAX(to.bits, from.bits), 16)),
                         from.kind == 's'),
        to);
  ptx_write(r, ptx_convert_bits(r, value, ptx_llvm_type(r, to), from.kind == 's'));
}

const ptx_handler ptx_integer_handlers[] = {
    {"add sub addc subc", lift_sum}, {"mul mul24 mad mad24 madc", lift_product},
    {"div rem", lift_quotient},      {"min max sad", lift_extreme},
    {"abs neg", lift_sign},          {"dp4a dp2a", lift_dot_product},
    {"cvt", lift_conversion},        {0}};
