/* The video instructions: arithmetic on one, two or four lanes that selectors pick from the operands, at a
 * width where nothing overflows. A result is then saturated or cut, and merged into the last operand or added
 * to it.
 *
 * Operands carry their selectors, as in `%r1.h10`, so only an instruction without any can stay as it is. With
 * one lane, ptxas departs from the manual when it saturates, merges, or takes a second minimum or maximum,
 * and those forms are left to it. */
#include "frontend/ptx/reader.h"

typedef enum operation { ADD, SUB, DIFFERENCE, LEAST, MOST, SET, AVERAGE, LEFT, RIGHT } operation;

typedef struct video {
  operation operation;
  ptx_type to, from[2];
  LLVMIntPredicate test;
  bool saturates, clamps, accumulates;
} video;

/* A part of a word, or of the two sources side by side. */
typedef struct part {
  unsigned bits, index;
} part;

static video take_modifiers(ptx_reader *r, operation which, unsigned lanes) {
  static const LLVMIntPredicate tests[] = {LLVMIntEQ,  LLVMIntNE,  LLVMIntSLT,
                                           LLVMIntSLE, LLVMIntSGT, LLVMIntSGE};
  video v = {
      .operation = which, .test = LLVMIntEQ, .to = which == SET ? PTX_U32 : ptx_type_in(r, 0, "u32 s32")};
  for (int i = 0; i < 2; i++) v.from[i] = ptx_type_in(r, i + (which != SET), "u32 s32");
  int choice = which == SET    ? ptx_take_one(r, "eq ne lt le gt ge")
               : which >= LEFT ? ptx_take_one(r, "wrap clamp")
                               : 0;
  if (choice < 0) ptx_unknown(r);
  v.test = tests[choice], v.clamps = choice;
  v.saturates = lanes > 1 && ptx_take(r, "sat");
  v.accumulates = ptx_take(r, "add");
  return v;
}

/* NULL if the operand has none. */
static const ptx_token *selector_of(ptx_reader *r, int operand) {
  ptx_atom atom = ptx_atom_of(r, operand, 0);
  if (r->instruction.operands[operand].shape) ptx_unknown(r);
  return atom.token[1].kind == PTX_DOTTED ? atom.token + 1 : NULL;
}

/* A selector is a dot, `b` or `h`, and an index for each lane from the highest down. */
static part part_at(ptx_reader *r, const ptx_token *selector, unsigned lane, unsigned words) {
  part found = {.bits = selector->text[1] == 'b' ? 8 : 16,
                .index = selector->text[selector->length - 1 - lane] - '0'};
  if ((selector->text[1] != 'b' && selector->text[1] != 'h') || found.index >= words * 32 / found.bits)
    ptx_unknown(r);
  return found;
}

static unsigned count_parts(const ptx_token *selector) { return selector->length - 2; }

static LLVMValueRef read_word(ptx_reader *r, int operand) {
  ptx_atom atom = ptx_atom_of(r, operand, 0);
  const ptx_token bare[] = {*atom.token, {.kind = PTX_END}};
  return ptx_read_atom(r, (ptx_atom){.token = bare, .negated = atom.negated}, PTX_U32);
}

static void write_word(ptx_reader *r, LLVMValueRef value) {
  const ptx_token bare[] = {*ptx_atom_of(r, 0, 0).token, {.kind = PTX_END}};
  ptx_write_atom(r, (ptx_atom){.token = bare}, ptx_convert_bits(r, value, r->e.i32, false), false);
}

static LLVMValueRef extract(ptx_reader *r, LLVMValueRef word, part at, ptx_type type) {
  ptx_type parts = {.kind = 'b', .bits = at.bits, .lanes = LLVMGetIntTypeWidth(LLVMTypeOf(word)) / at.bits};
  return ptx_convert_bits(r, ptx_lane(r, word, parts, at.index), r->e.i64, type.kind == 's');
}

static LLVMValueRef merge(ptx_reader *r, LLVMValueRef word, part at, LLVMValueRef value) {
  ir_builder *e = &r->e;
  unsigned shift = at.index * at.bits;
  uint64_t mask = ((1ULL << at.bits) - 1) << shift;
  value = LLVMBuildAnd(e->b, LLVMBuildShl(e->b, value, ir_int(e->i64, shift), ""), ir_int(e->i64, mask), "");
  return LLVMBuildOr(e->b, LLVMBuildAnd(e->b, word, ir_int(e->i64, ~mask), ""), value, "");
}

static LLVMValueRef calculate(ptx_reader *r, const video *v, LLVMValueRef a, LLVMValueRef b) {
  ir_builder *e = &r->e;
  switch (v->operation) {
  case ADD: return LLVMBuildAdd(e->b, a, b, "");
  case SUB: return LLVMBuildSub(e->b, a, b, "");
  case DIFFERENCE:
    return ir_call_overloaded(e, "llvm.abs", IR_VALUES(LLVMBuildSub(e->b, a, b, ""), ir_int(e->i1, 0)));
  case LEAST:
  case MOST: return ir_call_overloaded(e, v->operation == LEAST ? "llvm.smin" : "llvm.smax", IR_VALUES(a, b));
  case SET: return LLVMBuildZExt(e->b, LLVMBuildICmp(e->b, v->test, a, b, ""), e->i64, "");
  case AVERAGE: { /* halves round away from zero */
    LLVMValueRef sum = LLVMBuildAdd(e->b, a, b, ""),
                 up = LLVMBuildICmp(e->b, LLVMIntSGE, sum, ir_int(e->i64, 0), "");
    return LLVMBuildAShr(e->b, LLVMBuildAdd(e->b, sum, LLVMBuildZExt(e->b, up, e->i64, ""), ""),
                         ir_int(e->i64, 1), "");
  }
  default:
    b = v->clamps ? ir_call_overloaded(e, "llvm.umin", IR_VALUES(b, ir_int(e->i64, 32)))
                  : LLVMBuildAnd(e->b, b, ir_int(e->i64, 31), "");
    return LLVMBuildBinOp(e->b, v->operation == LEFT ? LLVMShl : LLVMAShr, a, b, "");
  }
}

/* Puts one lane's result into what the instruction has made of its last operand so far. */
static LLVMValueRef finish(ptx_reader *r, const video *v, LLVMValueRef result, part at, LLVMValueRef so_far) {
  if (v->saturates) result = ptx_saturate(r, result, PTX_TYPE(v->to.kind, at.bits));
  return v->accumulates ? LLVMBuildAdd(r->e.b, so_far, result, "") : merge(r, so_far, at, result);
}

static bool keep(ptx_reader *r) {
  if (r->emulates || selector_of(r, 0) || selector_of(r, 1) || selector_of(r, 2)) return false;
  ptx_write(r, ptx_keep(r, PTX_U32, PTX_U32));
  return true;
}

static part scalar_part(ptx_reader *r, int operand) {
  const ptx_token *selector = selector_of(r, operand);
  if (selector && count_parts(selector) != 1) ptx_unknown(r);
  return selector ? part_at(r, selector, 0, 1) : (part){.bits = 32};
}

static void lift_scalar(ptx_reader *r, int which) {
  video v = take_modifiers(r, which >= AVERAGE ? which + 1 : which, 1);
  ptx_need_operands(r, 3 + v.accumulates);
  if (keep(r)) return;
  LLVMValueRef x[2];
  for (int i = 0; i < 2; i++) x[i] = extract(r, read_word(r, i + 1), scalar_part(r, i + 1), v.from[i]);
  LLVMValueRef result = LLVMBuildTrunc(r->e.b, calculate(r, &v, x[0], x[1]), r->e.i32, "");
  ptx_write(r, v.accumulates ? LLVMBuildAdd(r->e.b, result, ptx_read(r, 3, PTX_U32), "") : result);
}

static void lift_lanes(ptx_reader *r, operation which, unsigned lanes) {
  video v = take_modifiers(r, which, lanes);
  ptx_need_operands(r, 4);
  if (keep(r)) return;
  LLVMValueRef both = ptx_pack(r, IR_VALUES(read_word(r, 1), read_word(r, 2))), x[2];
  LLVMValueRef result = ptx_convert_bits(r, ptx_read(r, 3, PTX_U32), r->e.i64, false);
  const ptx_token *mask = selector_of(r, 0);
  for (unsigned n = 0; n < (mask ? count_parts(mask) : lanes); n++) {
    part at = mask ? part_at(r, mask, n, 1) : (part){.bits = 32 / lanes, .index = n};
    if (at.bits != 32 / lanes) ptx_unknown(r);
    for (int i = 0; i < 2; i++) {
      const ptx_token *selector = selector_of(r, i + 1);
      if (selector && count_parts(selector) != lanes) ptx_unknown(r);
      x[i] = extract(r, both,
                     selector ? part_at(r, selector, at.index, 2)
                              : (part){.bits = at.bits, .index = i * lanes + at.index},
                     v.from[i]);
    }
    result = finish(r, &v, calculate(r, &v, x[0], x[1]), at, result);
  }
  write_word(r, result);
}

static void lift_halves(ptx_reader *r, int which) { lift_lanes(r, which, 2); }
static void lift_bytes(ptx_reader *r, int which) { lift_lanes(r, which, 4); }

const ptx_handler ptx_video_handlers[] = {{"vadd vsub vabsdiff vmin vmax vset vshl vshr", lift_scalar},
                                          {"vadd2 vsub2 vabsdiff2 vmin2 vmax2 vset2 vavrg2", lift_halves},
                                          {"vadd4 vsub4 vabsdiff4 vmin4 vmax4 vset4 vavrg4", lift_bytes},
                                          {0}};
