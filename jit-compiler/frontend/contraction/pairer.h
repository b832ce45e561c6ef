/* What the steps of pairing one function share. */
#ifndef KFUSE_JIT_FRONTEND_CONTRACTION_PAIRER_H
#define KFUSE_JIT_FRONTEND_CONTRACTION_PAIRER_H

#include "frontend/contraction/contraction.h"

typedef struct product {
  LLVMValueRef instruction;
  int uses;
  bool travels;    /* to sums in other blocks */
  bool blocked;    /* something else needs its value */
  bool contracted; /* into some sum */
  bool scaled;     /* it has gone into the product that it scales */
} product;

typedef struct term {
  product *product; /* or NULL */
  bool negated;
} term;

typedef struct sum {
  term terms[2];
} sum;

typedef struct pairer {
  bool is_eager;
  ptxas_blocks blocks;
  ir_map *products, *sums;       /* by instruction; only the sums that have a product for a term */
  ir_map *repeatable, *repeated; /* empty unless sinking_find has run */
} pairer;

/* products.c */

/* An instruction that passes an operand on. */
typedef struct copy {
  LLVMValueRef operand; /* NULL if it does more */
  bool negates;
  bool flushes;
} copy;

copy products_copy_of(const pairer *p, LLVMValueRef value, const char *type);
/* The operand that is multiplied by a constant, and that factor; or NULL. */
LLVMValueRef products_scaled_operand(const pairer *p, const arithmetic *a, double *factor);
/* If the open instruction is a product, records it, and offers it to the sums that use it. */
void products_offer(pairer *p, LLVMValueRef instruction);

/* scales.c: once the sums have chosen. */
void scales_decide(const pairer *p, pairing *decision);

/* sinking.c: finds the instructions that ptxas could compute again, and those that it may want to. */
void sinking_find(pairer *p);
/* Each use lies two steps or more down the tree of dominators, and all take the same first step. */
bool sinking_has_distant_uses(const ptxas_blocks *blocks, LLVMValueRef value, bool besides_near_ones);

#endif
