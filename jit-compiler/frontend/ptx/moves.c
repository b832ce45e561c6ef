/* Moves, selections and comparisons. */
#include "frontend/ptx/reader.h"
#include <float.h>
#include <stdio.h>

#define SCALARS "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64"
#define HALVES "f16 bf16 f16x2 bf16x2"

static void lift_move(ptx_reader *r, int which) {
  (void)which;
  ptx_need_operands(r, 2);
  const ptx_operand *operands = r->instruction.operands;
  bool unpacks = operands[0].shape == '{', packs = operands[1].shape == '{';
  ptx_type type = ptx_type_in(r, 0, packs || unpacks ? "b16 b32 b64" : "pred " SCALARS);
  if (!packs && !unpacks) {
    ptx_write(r, ptx_read(r, 1, type));
    return;
  }
  int count = operands[packs].count;
  if (count != 1 && count != 2 && count != 4) ptx_unknown(r);
  ptx_type parts = {'b', type.bits / count, count};
  LLVMValueRef lanes[4], whole = unpacks ? ptx_read(r, 1, type) : NULL;
  for (int i = 0; i < count; i++) {
    if (unpacks)
      ptx_write_atom(r, ptx_atom_of(r, 0, i), ptx_lane(r, whole, parts, i), false);
    else
      lanes[i] = ptx_read_atom(r, ptx_atom_of(r, 1, i), PTX_TYPE('b', parts.bits));
  }
  if (!unpacks) ptx_write(r, ptx_pack(r, lanes, count));
}

static void lift_select(ptx_reader *r, int by_sign) {
  ptx_need_operands(r, 4);
  ptx_type type = ptx_type_in(r, 0, SCALARS);
  LLVMValueRef yes = ptx_read(r, 1, type), no = ptx_read(r, 2, type);
  LLVMValueRef condition = ptx_read(r, 3, by_sign ? ptx_type_in(r, 1, "s32 f32") : PTX_PREDICATE);
  if (LLVMTypeOf(condition) == r->e.f32) {
    double lowest = ptx_take(r, "ftz") ? FLT_TRUE_MIN - FLT_MIN : 0;
    condition = LLVMBuildFCmp(r->e.b, LLVMRealOGE, condition, LLVMConstReal(r->e.f32, lowest), "");
  } else if (by_sign) {
    condition = LLVMBuildICmp(r->e.b, LLVMIntSGE, condition, ir_int(r->e.i32, 0), "");
  }
  ptx_write(r, LLVMBuildSelect(r->e.b, condition, yes, no, ""));
}

static LLVMValueRef compare_integers(ptx_reader *r, ptx_type type, LLVMValueRef a, LLVMValueRef b) {
  static const LLVMIntPredicate predicates[] = {LLVMIntEQ,  LLVMIntNE,  LLVMIntULT, LLVMIntULE, LLVMIntUGT,
                                                LLVMIntUGE, LLVMIntSLT, LLVMIntSLE, LLVMIntSGT, LLVMIntSGE};
  int which = ptx_take_one(r, "eq ne lo ls hi hs lt le gt ge");
  if (which < 0) ptx_unknown(r);
  return LLVMBuildICmp(r->e.b, predicates[which >= 6 && type.kind != 's' ? which - 4 : which], a, b, "");
}

/* A result for each lane. */
static void compare_floats(ptx_reader *r, ptx_type type, LLVMValueRef a, LLVMValueRef b,
                           LLVMValueRef results[2]) {
  unsigned before = r->instruction.taken;
  /* In the order of LLVMRealPredicate. */
  int predicate = ptx_take_one(r, "- eq gt ge lt le ne num nan equ gtu geu ltu leu neu");
  if (predicate < 0) ptx_unknown(r);
  const ptx_token *name = ptx_taken_since(r, before);
  bool flush = ptx_take(r, "ftz");
  for (unsigned lane = 0; lane < type.lanes; lane++) {
    LLVMValueRef x = ptx_lane(r, a, type, lane), y = ptx_lane(r, b, type, lane);
    if (!r->emulates && (flush || type.bits == 16)) {
      char text[PTX_LONGEST_OPCODE + 16];
      snprintf(text, sizeof text, "setp%.*s%s.%sf%u", name->length, name->text, flush ? ".ftz" : "",
               type.kind == 'h' ? "b" : "", type.bits);
      results[lane] = ir_call_ptx(&r->e, text, r->e.i1, IR_VALUES(x, y));
    } else {
      x = ptx_comparable(r, x, type, flush), y = ptx_comparable(r, y, type, flush);
      results[lane] = LLVMBuildFCmp(r->e.b, (LLVMRealPredicate)predicate, x, y, "");
    }
  }
}

/* What `set` writes for true, in one lane. */
static LLVMValueRef truth(ptx_reader *r, ptx_type to, unsigned lanes) {
  if (!ptx_is_float(to)) return ir_int(LLVMIntTypeInContext(r->e.llvm, to.bits / lanes), -1);
  if (to.lanes != lanes) ptx_unknown(r);
  return to.bits == 32 ? ir_int(r->e.i32, 0x3F800000) : ir_int(r->e.i16, to.kind == 'h' ? 0x3F80 : 0x3C00);
}

static void lift_comparison(ptx_reader *r, int writes_number) {
  static const LLVMOpcode joins[] = {LLVMAnd, LLVMOr, LLVMXor};
  ptx_type type = ptx_type_in(r, writes_number, SCALARS " " HALVES);
  LLVMValueRef a = ptx_read(r, 1, type), b = ptx_read(r, 2, type), results[2] = {0};
  if (ptx_is_float(type))
    compare_floats(r, type, a, b, results);
  else
    results[0] = compare_integers(r, type, a, b);
  if (type.lanes == 1) results[1] = LLVMBuildNot(r->e.b, results[0], "");
  int join = ptx_take_one(r, "and or xor");
  ptx_need_operands(r, join < 0 ? 3 : 4);
  for (int i = 0; i < 2 && join >= 0; i++)
    results[i] = LLVMBuildBinOp(r->e.b, joins[join], results[i], ptx_read(r, 3, PTX_PREDICATE), "");
  if (!writes_number) {
    ptx_write_pair(r, results[0], results[1]);
    return;
  }
  LLVMValueRef yes = truth(r, ptx_type_in(r, 0, "u16 s16 u32 s32 f32 " HALVES), type.lanes);
  for (unsigned lane = 0; lane < type.lanes; lane++)
    results[lane] = LLVMBuildSelect(r->e.b, results[lane], yes, LLVMConstNull(LLVMTypeOf(yes)), "");
  ptx_write(r, ptx_pack(r, results, type.lanes));
}

const ptx_handler ptx_move_handlers[] = {
    {"mov", lift_move}, {"selp slct", lift_select}, {"setp set", lift_comparison}, {0}};
