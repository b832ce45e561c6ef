#include "frontend/reroll/polynomial.h"

enum { MOST_TERMS = 128 };

typedef struct terms {
  int count;
  monomial at[MOST_TERMS];
} terms;

void algebra_destroy(algebra *a) {
  ir_map_free(&a->polynomials);
  ir_map_free(&a->atom_numbers);
}

static int by_atoms(const void *x, const void *y) {
  return memcmp(((const monomial *)x)->atoms, ((const monomial *)y)->atoms, sizeof(int[HIGHEST_DEGREE]));
}

/* Gathers like terms, wraps their coefficients, and finds the one copy of the result. */
static const polynomial *intern(algebra *a, int width, terms *all) {
  qsort(all->at, all->count, sizeof *all->at, by_atoms);
  polynomial *x = scope_resize(NULL, sizeof *x + all->count * sizeof *all->at);
  x->width = width, x->count = 0;
  for (int i = 0; i < all->count;) {
    monomial term = all->at[i];
    uint64_t sum = 0;
    for (; i < all->count && !by_atoms(&all->at[i], &term); i++) sum += all->at[i].coefficient;
    term.coefficient = (int64_t)(sum << (64 - width)) >> (64 - width);
    if (term.coefficient) x->terms[x->count++] = term;
  }
  size_t size = sizeof *x + x->count * sizeof *x->terms;
  polynomial *known = ir_map_get_bytes(a->polynomials, x, size);
  if (!known) ir_map_put_bytes(&a->polynomials, x, size, known = scope_copy(x, size));
  scope_free(x);
  return known;
}

static const polynomial *single(algebra *a, int width, monomial term) {
  terms all;
  all.count = 1, all.at[0] = term;
  return intern(a, width, &all);
}

const polynomial *poly_constant(algebra *a, int width, int64_t value) {
  return single(a, width, (monomial){.coefficient = value});
}

const polynomial *poly_atom(algebra *a, int width, const uintptr_t *key, size_t length, atom first) {
  int *number = ir_map_get_bytes(a->atom_numbers, key, length * sizeof *key);
  if (!number) {
    PUSH(a->atoms, first);
    ir_map_put_bytes(&a->atom_numbers, key, length * sizeof *key, number = CLONE(&(int){a->atoms.count}));
  }
  return single(a, width, (monomial){.coefficient = 1, .atoms = {*number}});
}

static const polynomial *combine(algebra *a, int width, const polynomial *x, const polynomial *y,
                                 uint64_t factor) {
  if (x->count + (y ? y->count : 0) > MOST_TERMS) return NULL;
  terms all;
  memcpy(all.at, x->terms, (all.count = x->count) * sizeof *all.at);
  for (int i = 0; y && i < y->count; i++) {
    all.at[all.count] = y->terms[i];
    all.at[all.count++].coefficient = (int64_t)(y->terms[i].coefficient * factor);
  }
  return intern(a, width, &all);
}

const polynomial *poly_resize(algebra *a, const polynomial *x, int width) {
  return x ? combine(a, width, x, NULL, 0) : NULL;
}

const polynomial *poly_add(algebra *a, const polynomial *x, const polynomial *y) {
  return x && y ? combine(a, x->width, x, y, 1) : NULL;
}

const polynomial *poly_subtract(algebra *a, const polynomial *x, const polynomial *y) {
  return x && y ? combine(a, x->width, x, y, -1) : NULL;
}

static bool multiply_terms(const monomial *x, const monomial *y, monomial *product) {
  int i = 0, j = 0;
  product->coefficient = (int64_t)((uint64_t)x->coefficient * y->coefficient);
  for (int n = 0; n < HIGHEST_DEGREE; n++)
    product->atoms[n] = x->atoms[i] >= y->atoms[j] ? x->atoms[i++] : y->atoms[j++];
  return (i == HIGHEST_DEGREE || !x->atoms[i]) && (j == HIGHEST_DEGREE || !y->atoms[j]);
}

const polynomial *poly_multiply(algebra *a, const polynomial *x, const polynomial *y) {
  if (!x || !y || x->count * y->count > MOST_TERMS) return NULL;
  terms all;
  all.count = 0;
  for (int i = 0; i < x->count; i++)
    for (int j = 0; j < y->count; j++)
      if (!multiply_terms(&x->terms[i], &y->terms[j], &all.at[all.count++])) return NULL;
  return intern(a, x->width, &all);
}

const polynomial *poly_divide(algebra *a, const polynomial *x, int64_t divisor) {
  if (!x) return NULL;
  terms all;
  for (all.count = 0; all.count < x->count; all.count++) {
    all.at[all.count] = x->terms[all.count];
    if (all.at[all.count].coefficient % divisor) return NULL;
    all.at[all.count].coefficient /= divisor;
  }
  return intern(a, x->width, &all);
}

/* The terms in which the symbol has that power, without it. */
static const polynomial *part_of(algebra *a, const polynomial *x, const polynomial *symbol, int power) {
  if (!x) return NULL;
  terms all;
  all.count = 0;
  for (int i = 0; i < x->count; i++) {
    monomial rest = {.coefficient = x->terms[i].coefficient};
    int others = 0;
    for (int n = 0; n < HIGHEST_DEGREE; n++)
      if (x->terms[i].atoms[n] != symbol->terms[0].atoms[0]) rest.atoms[others++] = x->terms[i].atoms[n];
    if (HIGHEST_DEGREE - others > 1) return NULL;
    if (HIGHEST_DEGREE - others == power) all.at[all.count++] = rest;
  }
  return intern(a, x->width, &all);
}

const polynomial *poly_slope(algebra *a, const polynomial *x, const polynomial *symbol) {
  return part_of(a, x, symbol, 1);
}

const polynomial *poly_without(algebra *a, const polynomial *x, const polynomial *symbol) {
  return part_of(a, x, symbol, 0);
}

int64_t poly_constant_term(const polynomial *x) {
  return x->count && !x->terms[0].atoms[0] ? x->terms[0].coefficient : 0;
}

bool poly_is_constant(const polynomial *x) { return x && (!x->count || !x->terms[x->count - 1].atoms[0]); }

#define EACH_ATOM(it, a, term)                                                                               \
  for (int it##_at = 0; it##_at < HIGHEST_DEGREE && (term).atoms[it##_at]; it##_at++)                        \
    for (const atom *(it) = &(a)->atoms.at[(term).atoms[it##_at] - 1]; it; (it) = NULL)

bool poly_varies(const algebra *a, const polynomial *x) {
  for (int i = 0; x && i < x->count; i++)
    EACH_ATOM (it, a, x->terms[i])
      if (it->varies) return true;
  return !x;
}

bool poly_is_computable(const algebra *a, const polynomial *x) {
  for (int i = 0; x && i < x->count; i++)
    EACH_ATOM (it, a, x->terms[i])
      if (!it->value) return false;
  return x;
}

LLVMValueRef poly_build(ir_builder *e, const algebra *a, const polynomial *x) {
  LLVMValueRef sum = ir_int(e->i64, 0);
  for (int i = 0; i < x->count; i++) {
    LLVMValueRef product = ir_int(e->i64, x->terms[i].coefficient);
    EACH_ATOM (it, a, x->terms[i])
      product = LLVMBuildMul(e->b, LLVMBuildIntCast2(e->b, it->value, e->i64, true, ""), product, "");
    sum = LLVMBuildAdd(e->b, product, sum, "");
  }
  return sum;
}
