/* The other contraction: a multiplication of f32 can also scale its result by a power of two from 1/8 to 8,
 * before it rounds. ptxas does that where every use of an open product multiplies it by the same such
 * literal, even with a stated rounding, and no sum has taken that use. It shows only where the product alone
 * would overflow or be subnormal. */
#include "frontend/contraction/pairer.h"
#include <math.h>

/* The factor that every use of `value` multiplies it by, or 0. Collects those uses. */
static double common_scale(const pairer *p, LLVMValueRef value, const product *origin, value_list *users) {
  double common = 0;
  IR_EACH_USE (use, value) {
    LLVMValueRef user = LLVMGetUser(use);
    arithmetic a = arithmetic_of(user), made = arithmetic_of(origin->instruction);
    const product *itself = ir_map_get(p->products, user);
    copy c = products_copy_of(p, user, made.type);
    double factor = 0;
    if (c.operand == value) {
      factor = common_scale(p, user, origin, users) * (c.negates ? -1 : 1);
    } else if (products_scaled_operand(p, &a, &factor) && !(itself && itself->contracted) &&
               (p->is_eager || ptxas_blocks_share(&p->blocks, user, origin->instruction))) {
      PUSH(*users, user);
    } else {
      return 0;
    }
    if (!factor || (common && factor != common)) return 0;
    common = factor;
  }
  return common;
}

void scales_decide(const pairer *p, pairing *decision) {
  enum { LARGEST_EXPONENT = 3 };
  const product *origin = ir_map_get(p->products, decision->instruction);
  if (!origin || origin->scaled || ir_kind(decision->instruction) != LLVMFloatTypeKind) return;
  value_list users = {0};
  double scale = common_scale(p, decision->instruction, origin, &users);
  int exponent;
  if (frexp(scale, &exponent) != 0.5 || exponent == 1 || abs(exponent - 1) > LARGEST_EXPONENT) {
    return;
  }
  decision->scale = scale;
  decision->scalers = users;
  for (int i = 0; i < users.count; i++) {
    product *user = ir_map_get(p->products, users.at[i]);
    if (user) user->scaled = true;
  }
}
