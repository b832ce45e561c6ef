/* Symbolic values, in a form where equal ones are the same pointer.
 *
 * A value is a polynomial over *atoms*, modulo a power of two. An atom is an integer that nothing more is
 * known of: an input, or an uninterpreted operation on other values. Coefficients and atoms are read as
 * signed, so a narrow polynomial that is resized to 64 bits has the value that it would have if nothing
 * wrapped. */
#ifndef KFUSE_JIT_FRONTEND_REROLL_POLYNOMIAL_H
#define KFUSE_JIT_FRONTEND_REROLL_POLYNOMIAL_H

#include "frontend/ir.h"

enum { HIGHEST_DEGREE = 4 };

typedef struct monomial {
  int64_t coefficient;
  int atoms[HIGHEST_DEGREE]; /* falling, and then 0 */
} monomial;

typedef struct polynomial {
  int width, count;
  monomial terms[]; /* the constant one is first */
} polynomial;

typedef struct atom {
  bool varies;        /* from trip to trip */
  LLVMValueRef value; /* computes it before the loops from what analysis knows; or NULL */
} atom;

typedef struct algebra {
  ir_map *polynomials, *atom_numbers;
  LIST(atom) atoms; /* from number 1 on */
} algebra;

void algebra_destroy(algebra *a);

/* These give NULL if an operand is NULL or the result too large. The first operand sets the width. */
const polynomial *poly_constant(algebra *a, int width, int64_t value);
/* The atom that the key names. `first` describes it if it is new. */
const polynomial *poly_atom(algebra *a, int width, const uintptr_t *key, size_t length, atom first);
const polynomial *poly_resize(algebra *a, const polynomial *x, int width);
const polynomial *poly_add(algebra *a, const polynomial *x, const polynomial *y);
const polynomial *poly_subtract(algebra *a, const polynomial *x, const polynomial *y);
const polynomial *poly_multiply(algebra *a, const polynomial *x, const polynomial *y);
/* NULL unless the divisor goes into every coefficient. */
const polynomial *poly_divide(algebra *a, const polynomial *x, int64_t divisor);
/* The factor of `symbol`, which is one atom. NULL unless x is linear in it. */
const polynomial *poly_slope(algebra *a, const polynomial *x, const polynomial *symbol);
/* x where `symbol` is 0. */
const polynomial *poly_without(algebra *a, const polynomial *x, const polynomial *symbol);

int64_t poly_constant_term(const polynomial *x);
bool poly_is_constant(const polynomial *x);
bool poly_varies(const algebra *a, const polynomial *x);
/* Whether each of its atoms has a value, so that poly_build can compute it in 64 bits. */
bool poly_is_computable(const algebra *a, const polynomial *x);
LLVMValueRef poly_build(ir_builder *e, const algebra *a, const polynomial *x);

#endif
