/* isl's sets and functions as plain numbers, for those that evaluate them or emit them as code. */
#ifndef KFUSE_JIT_ANALYSIS_FORMULAS_H
#define KFUSE_JIT_ANALYSIS_FORMULAS_H

#include "analysis/sets.h"

/* The terms and the constant, divided by the denominator and rounded down. */
typedef struct formula {
  LIST(struct term) terms;
  int64_t constant, denominator;
} formula;

/* The dimension that stands for the parameter `turn`. */
enum { TURN = -1 };

/* A multiple of a coordinate, or of another formula. */
typedef struct term {
  int64_t coefficient;
  int dimension;
  const formula *inner;
} term;

/* The sum is zero, or at least zero. */
typedef struct constraint {
  formula sum;
  bool equality;
} constraint;

/* All constraints of any one clause hold. */
typedef LIST(constraint) clause;
typedef LIST(clause) clause_list;

formula read_formula(isl_aff *affine);
clause_list read_set(isl_set *set);

#endif
