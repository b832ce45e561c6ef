/* The parts of rerolling. reroll.c explains the whole. */
#ifndef KFUSE_JIT_FRONTEND_REROLL_H
#define KFUSE_JIT_FRONTEND_REROLL_H

#include "frontend/frontend.h"
#include "frontend/reroll/polynomial.h"

/* Blocks that run one after another. One that branches to itself is a loop. */
typedef LIST(LLVMBasicBlockRef) route;

typedef struct guarded_loop {
  LLVMBasicBlockRef guard, loop;
  bool enters_if;         /* the guard's condition */
  route entered, skipped; /* from after the guard to before the block where the two meet */
} guarded_loop;

typedef struct loop_pair {
  guarded_loop loops[2]; /* the first ends at the second's guard */
  LLVMBasicBlockRef exit;
  route blocks;   /* all that lie between the first guard and the exit */
  int single;     /* the loop that does one trip at a time */
  int64_t factor; /* the trips that the other does */
  LLVMValueRef trips, quotient, remainder;

  route rolled;   /* the copy that may replace them: before its loop, the loop, and after it */
  ir_map *copies; /* the copy's value for each on the route through the single loop */
} loop_pair;

enum { BEFORE_ROLLED, ROLLED, AFTER_ROLLED };

/* A polynomial in 64 bits must lie between the bounds, which are included. */
typedef struct bound {
  const polynomial *value;
  int64_t low, high;
} bound;

/* Bounds on trips, and on steps, under which no index of 64 bits can wrap. */
#define MOST_TRIPS ((int64_t)1 << 30)

typedef struct proof {
  const loop_pair *pair;
  algebra algebra;
  bool extends_sums;  /* an extension is taken to distribute over a sum, and a bound says when it does */
  LIST(bound) bounds; /* under which the proof holds */
  int depth;          /* of the evaluation under way */
  const polynomial *trips, *quotient;             /* the second is the trips of the unrolled loop */
  const polynomial *remainder_symbol, *remainder; /* on some routes the latter is 0, or all the trips */
  const polynomial *trip_symbols[2];              /* which trip the unrolled and the single loop are in */
} proof;

/* The values of one trip of a loop, or of the code around the loops. */
typedef struct frame {
  proof *proof;
  struct frame *outer;    /* for one trip: where values from outside the loop are */
  LLVMBasicBlockRef loop; /* for one trip */
  ir_map *values;
  const polynomial *memory; /* stands for every effect so far */
} frame;

/* reroll.c */

bool reroll_is_inside(const loop_pair *pair, LLVMValueRef value);

/* evaluate.c */

/* The bits of a value, or 64 for what is no integer. */
int reroll_width(LLVMValueRef value);
/* Whether it comes from parameters and ids alone, by integer arithmetic. */
bool reroll_is_index(LLVMValueRef value);
/* NULL if it is not known. */
const polynomial *reroll_value(frame *f, LLVMValueRef value);
/* Does the block's loads and effects. Its phis must have been set. */
void reroll_execute(frame *f, LLVMBasicBlockRef block);

/* bounds.c. These say whether the bounds could be stated, and may hold. */

bool reroll_require(proof *p, const polynomial *value, int64_t low, int64_t high);
/* That the polynomial, resized to 64 bits, is in every trip what an extension of it would be. */
bool reroll_require_no_wrap(proof *p, const polynomial *value, bool is_signed);

/* induction.c */

/* Whether the copy does what the pair does, within p->bounds and if the guards skip only empty loops. */
bool reroll_prove(proof *p);

#endif
