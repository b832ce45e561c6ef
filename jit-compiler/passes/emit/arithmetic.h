/* Index arithmetic, which never wraps, and isl's objects as such arithmetic. */
#ifndef KFUSE_JIT_PASSES_EMIT_ARITHMETIC_H
#define KFUSE_JIT_PASSES_EMIT_ARITHMETIC_H

#include "passes/emit/arguments.h"

LLVMTypeRef type_for(const emitter *e, int64_t bound);
integer literal(const emitter *e, int64_t value);
/* A number that changes with the problem's size, and so is an argument until it is specialized. */
integer size_of(emitter *e, int64_t value);
LLVMValueRef as_type(emitter *e, integer a, LLVMTypeRef type);
integer plus(emitter *e, integer a, integer b);
integer times(emitter *e, integer a, integer b);
/* These two take no negative numbers. */
integer divided(emitter *e, integer a, integer b);
integer remainder_of(emitter *e, integer a, integer b);
integer floor_divided(emitter *e, integer a, integer b);
LLVMValueRef compare(emitter *e, LLVMIntPredicate predicate, integer a, integer b);
/* NULL stands for true. */
LLVMValueRef both(emitter *e, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef within(emitter *e, integer a, integer low, integer high);
LLVMValueRef is_among(emitter *e, integer a, interval range);
/* Splits a flat index into coordinates, the first fastest. */
void split_index(emitter *e, integer flat, const integer sides[AXES], integer coordinates[AXES]);

/* In affine.c. With `fixed`, no constant becomes an argument. Membership is NULL if certain. */
integer emit_function(emitter *e, isl_pw_aff *function, const integer *point, bool fixed);
LLVMValueRef emit_membership(emitter *e, isl_set *set, const integer *point);

#endif
