/* Which product each sum takes.
 *
 * ptxas goes through the sums twice, in order. The first time, which pairs of halves skip, a sum takes a
 * product that only it uses, the left one before the right. The second time it takes the product with fewer
 * uses, or else the left one.
 *
 * The subtle case is a sum of two products. The one that loses has to be computed for the FMA, and so no
 * later sum can take it, although earlier ones keep it: one product is then both rounded and not. */
#include "frontend/contraction/pairer.h"

/* Whether ptxas may see that a sum adds a product to its like, and make one of the two. */
static bool may_double(LLVMValueRef instruction, const sum *taker) {
  const term *t = taker->terms;
  bool subtracts = arithmetic_of(instruction).operation == ARITHMETIC_SUB;
  if (!t[0].product || !t[1].product || (t[0].negated != t[1].negated) != subtracts) return false;
  arithmetic a = arithmetic_of(t[0].product->instruction), b = arithmetic_of(t[1].product->instruction);
  return arithmetic_may_be_alike(&a, &b);
}

static bool is_available(term t) { return t.product && !t.product->blocked; }

static void take_product(pairing *decision, const sum *taker, bool shared) {
  int side = -1;
  for (int i = 0; i < 2; i++) {
    term t = taker->terms[i];
    if (is_available(t) && (shared || t.product->uses == 1) &&
        (side < 0 || t.product->uses < taker->terms[side].product->uses))
      side = i;
  }
  if (side < 0) return;
  product *taken = taker->terms[side].product, *loser = taker->terms[!side].product;
  decision->product = taken->instruction;
  decision->side = side;
  decision->negated = taker->terms[side].negated;
  decision->doubtful = may_double(decision->instruction, taker);
  taken->contracted = true;
  if (loser) loser->blocked = true;
}

static void take_products(const pairer *p, pairing_list decisions, bool shared) {
  EACH (d, decisions) {
    const sum *taker = ir_map_get(p->sums, d->instruction);
    if (taker && !d->product && (shared || !arithmetic_is_pair(arithmetic_of(d->instruction).type)))
      take_product(d, taker, shared);
  }
}

pairing_list pairing_decide(LLVMValueRef function, enum outlook outlook) {
  pairer p = {.is_eager = outlook == EAGER, .blocks = ptxas_blocks_of(function, outlook == EAGER)};
  if (outlook == SINKING) sinking_find(&p);
  pairing_list decisions = {0};
  for (int i = 0; i < p.blocks.instructions.count; i++) {
    LLVMValueRef instruction = p.blocks.instructions.at[i];
    if (!arithmetic_position(instruction)) continue;
    PUSH(decisions, (pairing){.instruction = instruction});
    products_offer(&p, instruction);
  }
  for (int i = 0; i < decisions.count; i++) {
    const sum *taker = ir_map_get(p.sums, decisions.at[i].instruction);
    decisions.at[i].contested = taker && is_available(taker->terms[0]) && is_available(taker->terms[1]);
  }
  take_products(&p, decisions, false);
  take_products(&p, decisions, true);
  for (int i = 0; i < decisions.count; i++) scales_decide(&p, &decisions.at[i]);
  ptxas_blocks_free(&p.blocks);
  ir_map_free(&p.products);
  ir_map_free(&p.sums);
  ir_map_free(&p.repeatable);
  ir_map_free(&p.repeated);
  return decisions;
}
