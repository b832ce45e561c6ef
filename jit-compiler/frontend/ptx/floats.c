/* Floating-point arithmetic and conversions. What IEEE 754 defines for f32 and f64 becomes plain IR. The rest
 * stays the instruction that it was, or on the host becomes a call of kfhost_evaluate. */
#include "frontend/contraction/contraction.h"
#include "target/host/abi.h"
#include <stdio.h>
#include <string.h>

#define FLOATS "f16 f32 f64 bf16 f16x2 bf16x2"
#define CONVERTED FLOATS " e4m3x2 e5m2x2 u8 u16 u32 u64 s8 s16 s32 s64"

static bool is_native(ptx_type type) { return type.kind == 'f' && type.bits > 16; }

static kfhost_instruction describe(kfhost_operation operation, ptx_type to, ptx_type from) {
  return (kfhost_instruction){
      .operation = operation, .to = {to.kind, to.bits}, .from = {from.kind, from.bits}};
}

static LLVMValueRef evaluate(ptx_reader *r, kfhost_instruction instruction, LLVMValueRef *operands,
                             int count) {
  ir_builder *e = &r->e;
  uint64_t word;
  memcpy(&word, &instruction, sizeof word);
  LLVMValueRef zero = ir_int(e->i64, 0), arguments[] = {ir_int(e->i64, word), zero, zero, zero};
  for (int i = 0; i < count; i++) arguments[i + 1] = ptx_convert_bits(r, operands[i], e->i64, false);
  LLVMValueRef bits = ir_call_named(e, "kfhost_evaluate", e->i64, arguments, KF_COUNT(arguments));
  return ptx_convert_bits(r, bits, ptx_llvm_type(r, PTX_TYPE(instruction.to.kind, instruction.to.bits)),
                          false);
}

LLVMValueRef ptx_comparable(ptx_reader *r, LLVMValueRef value, ptx_type type, bool flush) {
  type.lanes = 1;
  kfhost_instruction same = describe(KFHOST_MAX, type, type);
  same.flush = true;
  if (flush) value = evaluate(r, same, IR_VALUES(value, value));
  return is_native(type) ? value : evaluate(r, describe(KFHOST_CVT, PTX_TYPE('f', 32), type), &value, 1);
}

/* Takes the modifiers that change a result, and says whether there were any but rounding to nearest. */
static bool take_modes(ptx_reader *r, kfhost_instruction *in, int rounding) {
  in->rounding = rounding < 0 ? KFHOST_NEAREST : rounding;
  in->flush = ptx_take(r, "ftz");
  in->saturate = ptx_take(r, "sat");
  in->relu = ptx_take(r, "relu");
  in->keep_nan = ptx_take(r, "NaN");
  in->finite = in->operation == KFHOST_CVT && ptx_take(r, "satfinite");
  in->xor_sign = (in->operation == KFHOST_MIN || in->operation == KFHOST_MAX) && ptx_take(r, "xorsign") &&
                 ptx_take(r, "abs");
  return in->flush || in->saturate || in->relu || in->keep_nan || in->finite || in->xor_sign ||
         (rounding > 0 && !in->integral);
}

static LLVMValueRef build_native(ptx_reader *r, kfhost_operation operation, LLVMValueRef *x) {
  ir_builder *e = &r->e;
  switch (operation) {
  case KFHOST_ADD: return LLVMBuildFAdd(e->b, x[0], x[1], "");
  case KFHOST_SUB: return LLVMBuildFSub(e->b, x[0], x[1], "");
  case KFHOST_MUL: return LLVMBuildFMul(e->b, x[0], x[1], "");
  case KFHOST_DIV: return LLVMBuildFDiv(e->b, x[0], x[1], "");
  case KFHOST_RCP: return LLVMBuildFDiv(e->b, LLVMConstReal(LLVMTypeOf(x[0]), 1), x[0], "");
  case KFHOST_NEG: return LLVMBuildFNeg(e->b, x[0], "");
  case KFHOST_FMA: return ir_call_overloaded(e, "llvm.fma", x, 3);
  case KFHOST_SQRT: return ir_call_overloaded(e, "llvm.sqrt", x, 1);
  case KFHOST_MIN: return ir_call_overloaded(e, "llvm.minimumnum", x, 2);
  case KFHOST_MAX: return ir_call_overloaded(e, "llvm.maximumnum", x, 2);
  case KFHOST_ABS: return ir_call_overloaded(e, "llvm.fabs", x, 1);
  default: ptx_unknown(r);
  }
}

/* ptxas contracts an addition or multiplication unless it names its rounding. */
static void name_rounding(ptx_reader *r) {
  char *text = r->instruction.text, *modifiers = text + r->instruction.name->length;
  if (strlen(text) + 3 >= sizeof r->instruction.text) ptx_unknown(r);
  memmove(modifiers + 3, modifiers, strlen(modifiers) + 1);
  memcpy(modifiers, (char[]){'.', 'r', 'n'}, 3);
}

static void lift_arithmetic(ptx_reader *r, kfhost_operation operation) {
  bool contractible = operation <= KFHOST_MUL;
  int count = operation == KFHOST_FMA                                                         ? 3
              : operation <= KFHOST_DIV || operation == KFHOST_MIN || operation == KFHOST_MAX ? 2
                                                                                              : 1;
  ptx_need_operands(r, count + 1);
  ptx_type type = ptx_type_in(r, 0, FLOATS);
  kfhost_instruction in = describe(operation, type, type);
  int rounding = ptx_take_one(r, "rn rz rm rp");
  bool special = take_modes(r, &in, rounding);
  bool approximate = ptx_take(r, "approx full");
  special |= approximate || !is_native(type);
  bool ends_in_product =
      type.bits == 32 && (operation == KFHOST_DIV || (operation == KFHOST_RCP && !in.flush));
  if (r->contracts && (approximate ? ends_in_product : contractible && rounding < 0)) {
    ptx_write(r, contraction_keep(r, type));
    return;
  }
  if (special && !r->emulates) {
    if (contractible && rounding < 0) name_rounding(r);
    ptx_write(r, ptx_keep(r, type, type));
    return;
  }
  LLVMValueRef operands[3] = {0}, results[2];
  for (unsigned lane = 0; lane < type.lanes; lane++) {
    for (int i = 0; i < count; i++) operands[i] = ptx_lane(r, ptx_read(r, i + 1, type), type, lane);
    results[lane] = special ? evaluate(r, in, operands, count) : build_native(r, operation, operands);
  }
  ptx_write(r, ptx_pack(r, results, type.lanes));
}

static LLVMValueRef convert_natively(ptx_reader *r, kfhost_instruction in, ptx_type to, ptx_type from) {
  static const char *const to_integral[] = {"llvm.roundeven", "llvm.trunc", "llvm.floor", "llvm.ceil"};
  LLVMValueRef value = ptx_read(r, 1, from);
  if (in.integral) return ir_call_overloaded(&r->e, to_integral[in.rounding], &value, 1);
  return (from.kind == 's'   ? LLVMBuildSIToFP
          : from.kind == 'u' ? LLVMBuildUIToFP
                             : LLVMBuildFPCast)(r->e.b, value, ptx_llvm_type(r, to), "");
}

static void lift_conversion(ptx_reader *r) {
  ptx_type to = ptx_type_in(r, 0, CONVERTED " tf32"), from = ptx_type_in(r, 1, CONVERTED);
  if (from.lanes > to.lanes) ptx_unknown(r);
  ptx_need_operands(r, 1 + (int)(to.lanes / from.lanes));
  kfhost_instruction in = describe(KFHOST_CVT, to, from);
  int rounding = ptx_take_one(r, "rni rzi rmi rpi");
  in.integral = rounding >= 0;
  bool special = take_modes(r, &in, in.integral ? rounding : ptx_take_one(r, "rn rz rm rp rna"));
  if (!special && is_native(to) && (is_native(from) || !ptx_is_float(from)) &&
      (!in.integral || ptx_llvm_type(r, to) == ptx_llvm_type(r, from))) {
    ptx_write(r, convert_natively(r, in, to, from));
  } else if (!r->emulates) {
    ptx_write(r, ptx_keep(r, to, from));
  } else {
    LLVMValueRef results[2];
    for (unsigned lane = 0; lane < to.lanes; lane++) {
      LLVMValueRef source = ptx_read(r, from.lanes > 1 ? 1 : (int)(to.lanes - lane), from);
      results[lane] = evaluate(r, in, IR_VALUES(ptx_lane(r, source, from, lane)));
    }
    ptx_write(r, ptx_pack(r, results, to.lanes));
  }
}

static void lift_operation(ptx_reader *r, int which) {
  if (which == KFHOST_CVT)
    lift_conversion(r);
  else
    lift_arithmetic(r, which > KFHOST_NEG ? KFHOST_FMA : (kfhost_operation)which);
}

static void lift_copy_sign(ptx_reader *r, int which) {
  (void)which;
  ptx_need_operands(r, 3);
  ptx_type type = ptx_type_in(r, 0, "f32 f64");
  LLVMValueRef sign = ptx_read(r, 1, type);
  ptx_write(r, ir_call_overloaded(&r->e, "llvm.copysign", IR_VALUES(ptx_read(r, 2, type), sign)));
}

static void lift_test(ptx_reader *r, int which) {
  /* The masks of llvm.is.fpclass. To PTX, a zero is normal. */
  static const unsigned classes[] = {0x1F8, 0x204, 0x3FC, 0x003, 0x168, 0x090};
  ptx_need_operands(r, 2);
  ptx_type type = ptx_type_in(r, 0, "f32 f64");
  which = ptx_take_one(r, "finite infinite number notanumber normal subnormal");
  if (which < 0) ptx_unknown(r);
  ptx_write(r, ir_call_named(&r->e, type.bits == 32 ? "llvm.is.fpclass.f32" : "llvm.is.fpclass.f64", r->e.i1,
                             IR_VALUES(ptx_read(r, 1, type), ir_int(r->e.i32, classes[which]))));
}

const ptx_handler ptx_float_handlers[] = {
    {KFHOST_OPERATIONS " mad", lift_operation}, {"copysign", lift_copy_sign}, {"testp", lift_test}, {0}};
