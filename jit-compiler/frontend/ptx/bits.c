/* Logic, shifts and bit fields. */
#include "frontend/ptx/reader.h"

#define BITS "b16 b32 b64"

static void lift_logic(ptx_reader *r, int which) {
  enum { AND, OR, XOR, NOT, CNOT };
  static const LLVMOpcode opcodes[] = {LLVMAnd, LLVMOr, LLVMXor};
  ptx_need_operands(r, which >= NOT ? 2 : 3);
  ptx_type type = ptx_type_in(r, 0, "pred " BITS);
  LLVMValueRef a = ptx_read(r, 1, type);
  ptx_write(r, which == NOT    ? LLVMBuildNot(r->e.b, a, "")
               : which == CNOT ? LLVMBuildIsNull(r->e.b, a, "")
                               : LLVMBuildBinOp(r->e.b, opcodes[which], a, ptx_read(r, 2, type), ""));
}

/* The table is a constant, so all but the terms that it names fold away. */
static void lift_truth_table(ptx_reader *r, int which) {
  (void)which;
  LLVMBuilderRef b = r->e.b;
  int join = ptx_take_one(r, "and or");
  ptx_need_operands(r, join < 0 ? 5 : 6);
  ptx_type type = ptx_type_in(r, 0, "b32");
  LLVMValueRef result = ir_int(r->e.i32, 0), table = ptx_read(r, 4, type);
  for (unsigned row = 0; row < 8; row++) {
    LLVMValueRef term = ptx_convert_bits(r, ptx_lane(r, table, (ptx_type){'b', 1, 8}, row), r->e.i32, true);
    for (int i = 0; i < 3; i++) {
      LLVMValueRef input = ptx_read(r, i + 1, type);
      term = LLVMBuildAnd(b, term, row >> (2 - i) & 1 ? input : LLVMBuildNot(b, input, ""), "");
    }
    result = LLVMBuildOr(b, result, term, "");
  }
  if (join < 0)
    ptx_write(r, result);
  else
    ptx_write_pair(r, result,
                   LLVMBuildBinOp(b, join ? LLVMOr : LLVMAnd, LLVMBuildIsNotNull(b, result, ""),
                                  ptx_read(r, 5, PTX_PREDICATE), ""));
}

static LLVMValueRef at_most(ptx_reader *r, LLVMValueRef value, uint64_t limit) {
  return ir_call_overloaded(&r->e, "llvm.umin", IR_VALUES(value, ir_int(r->e.i32, limit)));
}

static void lift_shift(ptx_reader *r, int right) {
  ptx_need_operands(r, 3);
  ptx_type type = ptx_type_in(r, 0, BITS " u16 u32 u64 s16 s32 s64");
  LLVMValueRef value = ptx_read(r, 1, type);
  ptx_write(r, kfjit_build_shift(&r->e,
                                 !right             ? LLVMShl
                                 : type.kind == 's' ? LLVMAShr
                                                    : LLVMLShr,
                                 value, ptx_read(r, 2, PTX_U32)));
}

static void lift_funnel_shift(ptx_reader *r, int which) {
  (void)which;
  ptx_need_operands(r, 4);
  ptx_type type = ptx_type_in(r, 0, "b32");
  int right = ptx_take_one(r, "l r"), clamps = ptx_take_one(r, "wrap clamp");
  if (right < 0 || clamps < 0) ptx_unknown(r);
  LLVMValueRef low = ptx_read(r, 1, type), high = ptx_read(r, 2, type), amount = ptx_read(r, 3, type);
  LLVMValueRef result =
      ir_call_overloaded(&r->e, right ? "llvm.fshr" : "llvm.fshl", IR_VALUES(high, low, amount));
  if (clamps)
    result = LLVMBuildSelect(r->e.b, LLVMBuildICmp(r->e.b, LLVMIntULT, amount, ir_int(r->e.i32, 32), ""),
                             result, right ? high : low, "");
  ptx_write(r, result);
}

static LLVMValueRef leading_zeros(ptx_reader *r, LLVMValueRef value) {
  return ir_call_overloaded(&r->e, "llvm.ctlz", IR_VALUES(value, ir_int(r->e.i1, 0)));
}

static void lift_count(ptx_reader *r, int which) {
  enum { CLZ, POPC, BREV };
  ptx_need_operands(r, 2);
  LLVMValueRef a = ptx_read(r, 1, ptx_type_in(r, 0, "b32 b64"));
  ptx_write(r, which == CLZ
                   ? leading_zeros(r, a)
                   : ir_call_overloaded(&r->e, which == POPC ? "llvm.ctpop" : "llvm.bitreverse", &a, 1));
}

static void lift_find_bit(ptx_reader *r, int which) {
  (void)which;
  ir_builder *e = &r->e;
  ptx_need_operands(r, 2);
  ptx_type type = ptx_type_in(r, 0, "u32 u64 s32 s64");
  LLVMValueRef a = ptx_read(r, 1, type), top = ir_int(e->i32, type.bits - 1);
  if (type.kind == 's') a = LLVMBuildXor(e->b, a, kfjit_build_shift(&r->e, LLVMAShr, a, top), "");
  LLVMValueRef result = ptx_convert_bits(r, leading_zeros(r, a), e->i32, false);
  if (!ptx_take(r, "shiftamt")) result = LLVMBuildSub(e->b, top, result, "");
  ptx_write(r, LLVMBuildSelect(e->b, LLVMBuildIsNull(e->b, a, ""), ir_int(e->i32, -1), result, ""));
}

/* A field's position or length. Whatever the manual says, ptxas cuts it to a byte only for a 32-bit field. */
static LLVMValueRef read_extent(ptx_reader *r, int operand, ptx_type type) {
  return LLVMBuildAnd(r->e.b, ptx_read(r, operand, PTX_U32), ir_int(r->e.i32, type.bits == 32 ? 255 : -1),
                      "");
}

static LLVMValueRef low_mask(ptx_reader *r, ptx_type type, LLVMValueRef length) {
  return LLVMBuildNot(r->e.b, kfjit_build_shift(&r->e, LLVMShl, ir_int(ptx_llvm_type(r, type), -1), length),
                      "");
}

/* Extends the low `length` bits of a value to its whole width. */
static LLVMValueRef extend(ptx_reader *r, ptx_type type, LLVMValueRef field, LLVMValueRef length) {
  ir_builder *e = &r->e;
  if (type.kind == 'u') return LLVMBuildAnd(e->b, field, low_mask(r, type, length), "");
  LLVMValueRef above = LLVMBuildSub(e->b, ir_int(e->i32, type.bits), at_most(r, length, type.bits), "");
  return kfjit_build_shift(e, LLVMAShr, kfjit_build_shift(e, LLVMShl, field, above), above);
}

static void lift_extract_field(ptx_reader *r, int which) {
  (void)which;
  ptx_need_operands(r, 4);
  ptx_type type = ptx_type_in(r, 0, "u32 u64 s32 s64");
  LLVMValueRef a = ptx_read(r, 1, type), position = read_extent(r, 2, type), length = read_extent(r, 3, type);
  ptx_write(r, extend(r, type, kfjit_build_shift(&r->e, type.kind == 's' ? LLVMAShr : LLVMLShr, a, position),
                      length));
}

static LLVMValueRef read_count(ptx_reader *r, int operand, bool clamps) {
  return LLVMBuildAnd(r->e.b, ptx_read(r, operand, PTX_U32), ir_int(r->e.i32, clamps ? -1 : 31), "");
}

static void lift_mask(ptx_reader *r, int extends) {
  ptx_need_operands(r, 3);
  ptx_type type = ptx_type_in(r, 0, extends ? "u32 s32" : "b32");
  int clamps = ptx_take_one(r, "wrap clamp");
  if (clamps < 0) ptx_unknown(r);
  if (!r->emulates)
    ptx_write(r, ptx_keep(r, type, type));
  else if (extends)
    ptx_write(r, extend(r, type, ptx_read(r, 1, type), read_count(r, 2, clamps)));
  else
    ptx_write(r, kfjit_build_shift(&r->e, LLVMShl, low_mask(r, type, read_count(r, 2, clamps)),
                                   read_count(r, 1, clamps)));
}

/* The nth set bit from a base upwards, or for a negative n downwards, by bisection. For 0 it is the base's
 * own. */
static void lift_find_nth(ptx_reader *r, int which) {
  (void)which;
  ir_builder *e = &r->e;
  ptx_need_operands(r, 4);
  ptx_type type = ptx_type_in(r, 0, "b32");
  if (!r->emulates) {
    ptx_write(r, ptx_keep(r, type, type));
    return;
  }
  LLVMValueRef bits = ptx_read(r, 1, type), n = ptx_read(r, 3, type), one = ir_int(e->i32, 1);
  LLVMValueRef down = LLVMBuildICmp(e->b, LLVMIntSLT, n, ir_int(e->i32, 0), ""),
               own = LLVMBuildIsNull(e->b, n, "");
  LLVMValueRef mirror = LLVMBuildSelect(e->b, down, ir_int(e->i32, 31), ir_int(e->i32, 0), "");
  LLVMValueRef base = LLVMBuildXor(e->b, ptx_read(r, 2, type), mirror, ""), position = ir_int(e->i32, 0);
  bits = LLVMBuildSelect(e->b, down, ir_call_overloaded(e, "llvm.bitreverse", &bits, 1), bits, "");
  LLVMValueRef searched = LLVMBuildSelect(e->b, own, one, ir_int(e->i32, -1), "");
  bits = LLVMBuildAnd(e->b, bits, kfjit_build_shift(e, LLVMShl, searched, base), "");
  n = LLVMBuildSelect(e->b, own, one, ir_call_overloaded(e, "llvm.abs", IR_VALUES(n, ir_int(e->i1, 0))), "");
  for (int step = 16; step; step /= 2) {
    LLVMValueRef further = LLVMBuildAdd(e->b, position, ir_int(e->i32, step), "");
    LLVMValueRef below = ir_call_overloaded(
        e, "llvm.ctpop", IR_VALUES(LLVMBuildAnd(e->b, bits, low_mask(r, type, further), "")));
    position = LLVMBuildSelect(e->b, LLVMBuildICmp(e->b, LLVMIntULT, below, n, ""), further, position, "");
  }
  LLVMValueRef exists = LLVMBuildICmp(e->b, LLVMIntULE, n, ir_call_overloaded(e, "llvm.ctpop", &bits, 1), "");
  position = LLVMBuildSelect(e->b, exists, LLVMBuildXor(e->b, position, mirror, ""), ir_int(e->i32, -1), "");
  /* The lowest n has no magnitude, and a GPU answers 0. */
  ptx_write(r, LLVMBuildSelect(e->b, LLVMBuildICmp(e->b, LLVMIntSLT, n, ir_int(e->i32, 0), ""),
                               ir_int(e->i32, 0), position, ""));
}

static void lift_insert_field(ptx_reader *r, int which) {
  (void)which;
  LLVMBuilderRef b = r->e.b;
  ptx_need_operands(r, 5);
  ptx_type type = ptx_type_in(r, 0, "b32 b64");
  LLVMValueRef position = read_extent(r, 3, type),
               mask = kfjit_build_shift(&r->e, LLVMShl, low_mask(r, type, read_extent(r, 4, type)), position);
  LLVMValueRef field =
      LLVMBuildAnd(b, kfjit_build_shift(&r->e, LLVMShl, ptx_read(r, 1, type), position), mask, "");
  ptx_write(r,
            LLVMBuildOr(b, field, LLVMBuildAnd(b, ptx_read(r, 2, type), LLVMBuildNot(b, mask, ""), ""), ""));
}

static void lift_permute(ptx_reader *r, int which) {
  (void)which;
  ir_builder *e = &r->e;
  ptx_need_operands(r, 4);
  ptx_type type = ptx_type_in(r, 0, "b32");
  /* A mode stands for four lists of selectors, of which the last operand picks one. */
  static const uint64_t modes[] = {0x6543543243213210, 0x0123701267015670, 0x3333222211110000,
                                   0x3333322232113210, 0x3210221011100000, 0x3232101032321010};
  int mode = ptx_take_one(r, "f4e b4e rc8 ecl ecr rc16");
  if (!r->emulates) {
    ptx_write(r, ptx_keep(r, type, type));
    return;
  }
  LLVMValueRef selectors = ptx_read(r, 3, type);
  if (mode >= 0) {
    LLVMValueRef row = LLVMBuildAnd(e->b, selectors, ir_int(e->i32, 3), "");
    selectors = kfjit_build_shift(e, LLVMLShr, ir_int(e->i64, modes[mode]),
                                  LLVMBuildMul(e->b, row, ir_int(e->i32, 16), ""));
  }
  LLVMValueRef source = ptx_pack(r, IR_VALUES(ptx_read(r, 1, type), ptx_read(r, 2, type))), bytes[4];
  for (unsigned i = 0; i < KF_COUNT(bytes); i++) {
    LLVMValueRef selector = ptx_lane(r, selectors, (ptx_type){'b', 4, 4}, i);
    LLVMValueRef index = LLVMBuildAnd(e->b, LLVMBuildZExt(e->b, selector, e->i64, ""), ir_int(e->i64, 7), "");
    LLVMValueRef byte = LLVMBuildTrunc(
        e->b, LLVMBuildLShr(e->b, source, LLVMBuildShl(e->b, index, ir_int(e->i64, 3), ""), ""), e->i8, "");
    LLVMValueRef spreads_sign =
        LLVMBuildICmp(e->b, LLVMIntSLT, selector, LLVMConstNull(LLVMTypeOf(selector)), "");
    bytes[i] = LLVMBuildSelect(e->b, spreads_sign, LLVMBuildAShr(e->b, byte, ir_int(e->i8, 7), ""), byte, "");
  }
  ptx_write(r, ptx_pack(r, bytes, KF_COUNT(bytes)));
}

const ptx_handler ptx_bit_handlers[] = {
    {"and or xor not cnot", lift_logic}, {"lop3", lift_truth_table},    {"shl shr", lift_shift},
    {"shf", lift_funnel_shift},          {"clz popc brev", lift_count}, {"bfind", lift_find_bit},
    {"bfe", lift_extract_field},         {"bfi", lift_insert_field},    {"prmt", lift_permute},
    {"bmsk szext", lift_mask},           {"fns", lift_find_nth},        {0}};
