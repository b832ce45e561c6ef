/* Finds each product, and the sums that could take it.
 *
 * It can be contracted if each of its uses is an open sum of its type and flushing mode, in its own block or,
 * if one of its factors is fixed, anywhere. Negations and multiplications by 1 are copies, and not uses.
 *
 * Copies that flush are the subtle ones. Such a copy dissolves only in a sum that does not negate it. And if
 * it is the product's only use, ptxas goes on counting that one use, whatever else lies behind the copy. */
#include "frontend/contraction/pairer.h"
#include <math.h>

LLVMValueRef products_scaled_operand(const pairer *p, const arithmetic *a, double *factor) {
  bool divides = a->operation == ARITHMETIC_DIV;
  if ((a->operation != ARITHMETIC_MUL && !divides) || arithmetic_is_pair(a->type)) return NULL;
  for (int side = 1; side >= divides; side--) {
    if (arithmetic_literal(a->operands[side], a->type, factor)) {
      if (divides) *factor = 1 / *factor;
      return a->operands[!side];
    }
    if (p->is_eager && arithmetic_is_constant(a->operands[side])) return *factor = 1, a->operands[!side];
  }
  return NULL;
}

static bool flips_sign(LLVMValueRef value) {
  LLVMValueRef mask = ir_opcode(value) == LLVMXor ? LLVMIsAConstantInt(LLVMGetOperand(value, 1)) : NULL;
  uint64_t bits = mask ? LLVMConstIntGetZExtValue(mask) : 0;
  return bits && (bits == 1ULL << (LLVMGetIntTypeWidth(LLVMTypeOf(mask)) - 1) || bits == 0x80008000);
}

copy products_copy_of(const pairer *p, LLVMValueRef value, const char *type) {
  bool flips = p->is_eager && flips_sign(value);
  if (flips || ir_opcode(value) == LLVMBitCast)
    return (copy){.operand = LLVMGetOperand(value, 0), .negates = flips};
  arithmetic a = arithmetic_of(value);
  if (a.type != type || a.saturates) return (copy){0};
  if (a.operation == ARITHMETIC_NEG || a.operation == ARITHMETIC_CVT)
    return (copy){.operand = a.operands[0], .negates = a.operation == ARITHMETIC_NEG, .flushes = a.flushes};
  double factor = 0;
  LLVMValueRef operand = products_scaled_operand(p, &a, &factor);
  bool folds = a.open ? fabs(factor) == 1 : factor == 1 && !a.flushes && !arithmetic_is_half(type);
  return (copy){.operand = folds ? operand : NULL, .negates = factor < 0, .flushes = a.flushes};
}

static bool is_constant(const pairer *p, LLVMValueRef value, const char *type) {
  double number;
  return p->is_eager ? arithmetic_is_constant(value) : arithmetic_literal(value, type, &number);
}

/* Whether a multiplication is left of it, once ptxas has worked out what it can. */
static bool is_product(const pairer *p, const arithmetic *a) {
  if (!a->open || a->saturates || a->operation < ARITHMETIC_MUL) return false;
  if (!arithmetic_is_half(a->type) && is_constant(p, a->operands[0], a->type) &&
      (!a->operands[1] || is_constant(p, a->operands[1], a->type)))
    return false;
  /* This division multiplies its dividend as it is, and the others scale it first. */
  arithmetic multiplication = *a;
  if (a->operation == ARITHMETIC_DIV && a->flushes && !a->full) multiplication.operation = ARITHMETIC_MUL;
  double factor = 0;
  products_scaled_operand(p, &multiplication, &factor);
  return fabs(factor) != 1;
}

/* Whether a factor needs no register, so that carrying the factors to another block costs no more than
 * carrying the product. A division's factors are a reciprocal and a dividend that all but one form scale
 * first. */
static bool travels(const pairer *p, const arithmetic *a) {
  bool divides = a->operation == ARITHMETIC_DIV;
  if (a->operation == ARITHMETIC_RCP) return false;
  if (!divides)
    return arithmetic_is_fixed(a->operands[0], a->type, p->is_eager) ||
           arithmetic_is_fixed(a->operands[1], a->type, p->is_eager);
  return is_constant(p, a->operands[1], a->type) ||
         (a->flushes && !a->full && arithmetic_is_fixed(a->operands[0], a->type, p->is_eager));
}

/* A use of a product, or of a copy of it. */
typedef struct route {
  LLVMUseRef use;
  bool negated;
} route;
typedef LIST(route) route_list;

/* The uses of a value, looking through the copies that do not flush. */
static route_list routes_from(const pairer *p, LLVMValueRef value, bool negated, const char *type) {
  route_list routes = {0};
  IR_EACH_USE (use, value) PUSH(routes, (route){.use = use, .negated = negated});
  for (int i = 0; i < routes.count; i++) {
    LLVMValueRef user = LLVMGetUser(routes.at[i].use);
    copy c = products_copy_of(p, user, type);
    if (c.flushes || c.operand != LLVMGetUsedValue(routes.at[i].use)) continue;
    bool result_negated = routes.at[i].negated != c.negates;
    IR_EACH_USE (use, user) PUSH(routes, (route){.use = use, .negated = result_negated});
    routes.at[i--] = *LAST(routes);
    routes.count--;
  }
  return routes;
}

static int side_of(LLVMUseRef use) { return LLVMGetOperandUse(LLVMGetUser(use), 1) == use; }

/* False if the sum has it on both sides, and so takes it on neither. */
static bool offer_to_sum(pairer *p, product *offered, route by) {
  LLVMValueRef user = LLVMGetUser(by.use);
  sum *taker = ir_map_get(p->sums, user);
  if (!taker) ir_map_put(&p->sums, user, taker = NEW(sum, 1));
  taker->terms[side_of(by.use)] = (term){.product = offered, .negated = by.negated};
  bool is_doubled = taker->terms[0].product == taker->terms[1].product;
  if (is_doubled) *taker = (sum){0};
  return !is_doubled;
}

/* Whether a sum in the product's own block computes the same as this one, which ptxas may then drop, or is
 * another turn of it, which ptxas may contract alike. */
static bool repeats_near_sum(const pairer *p, const product *offered, LLVMValueRef user, route_list routes) {
  arithmetic a = arithmetic_of(user);
  for (int i = 0; i < routes.count; i++) {
    LLVMValueRef other = LLVMGetUser(routes.at[i].use);
    arithmetic b = arithmetic_of(other);
    if (ptxas_blocks_share(&p->blocks, other, offered->instruction) &&
        (arithmetic_may_be_alike(&a, &b) || arithmetic_position(other) == arithmetic_position(user)))
      return true;
  }
  return false;
}

static bool is_near(const pairer *p, const product *offered, LLVMValueRef user, route_list routes) {
  return offered->travels || ptxas_blocks_share(&p->blocks, user, offered->instruction) ||
         (p->is_eager && repeats_near_sum(p, offered, user, routes));
}

/* With one of its users, or for its distant ones. That copy then serves the other blocks. */
static bool is_computed_again(const pairer *p, const product *offered, route_list routes) {
  if (!ir_map_get(p->repeatable, offered->instruction)) return false;
  EACH (by, routes)
    if (ir_map_get(p->repeated, LLVMGetUser(by->use))) return true;
  return offered->travels && sinking_has_distant_uses(&p->blocks, offered->instruction, true);
}

static void offer(pairer *p, product *offered, const arithmetic *origin) {
  route_list routes = routes_from(p, offered->instruction, false, origin->type);
  bool is_repeated = is_computed_again(p, offered, routes);
  int direct = routes.count; /* those that are added later lie behind a flushing copy */
  for (int i = 0; i < routes.count; i++) {
    route by = routes.at[i];
    LLVMValueRef user = LLVMGetUser(by.use);
    arithmetic a = arithmetic_of(user);
    copy c = products_copy_of(p, user, origin->type);
    bool copies = c.operand == LLVMGetUsedValue(by.use);
    bool adds = a.operation == ARITHMETIC_ADD || a.operation == ARITHMETIC_SUB;
    bool negates = copies ? c.negates : a.operation == ARITHMETIC_SUB && side_of(by.use);
    bool fits = (adds || copies) && a.type == origin->type && a.flushes == origin->flushes;
    if (i >= direct && (negates || (copies && !p->is_eager))) fits = false;
    if (is_repeated &&
        (ir_map_get(p->repeated, user) || !ptxas_blocks_share(&p->blocks, user, offered->instruction))) {
      product own = {.instruction = offered->instruction, .uses = 1};
      if (fits && adds && (offered->travels || ir_map_get(p->repeated, user)))
        offer_to_sum(p, CLONE(&own), by);
      continue;
    }
    if (fits && adds) fits = offer_to_sum(p, offered, by);
    if (i < direct || direct > 1) {
      offered->blocked |= !fits || !is_near(p, offered, user, routes);
      offered->uses += !copies || direct == 1;
    }

    if (!fits || !copies) continue;
    route_list further = routes_from(p, user, by.negated != negates, origin->type);
    EACH (next, further) PUSH(routes, *next);
  }
}

void products_offer(pairer *p, LLVMValueRef instruction) {
  arithmetic a = arithmetic_of(instruction);
  if (!is_product(p, &a)) return;
  product *made = NEW(product, 1);
  *made = (product){.instruction = instruction, .travels = travels(p, &a)};
  ir_map_put(&p->products, instruction, made);
  offer(p, made, &a);
}
