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
  int dimension; /* of the sum */
} constraint;

/* All constraints of any one clause hold. */
typedef LIST(constraint) clause;
typedef LIST(clause) clause_list;

formula read_formula(isl_aff *affine);
clause_list read_set(isl_set *set);

/* Formulas of one coordinate, which can simply be tried at each of its values. */

enum { NO_DIMENSION = -2, SEVERAL_DIMENSIONS = -3, MOST_COORDINATE = 1 << 30 };
/* Also SEVERAL_DIMENSIONS if a coordinate up to MOST_COORDINATE could take it past 2^57. */
int dimension_of(const formula *it);
int dimension_of_term(const term *it);
bool divides(const formula *it);
int64_t formula_at(const formula *it, int64_t coordinate);
/* Whether each constraint has one coordinate. The next two take such a clause. */
bool is_separable(clause where);
/* What the constraints that divide nothing leave of a coordinate. */
interval span_along(clause where, int dimension);
/* Whether those that do divide hold. */
bool admits(clause where, int dimension, int64_t coordinate);

#endif
