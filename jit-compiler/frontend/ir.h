/* Short forms of what the front ends and targets do most with LLVM's C API. */
#ifndef KFUSE_JIT_FRONTEND_IR_H
#define KFUSE_JIT_FRONTEND_IR_H

#include "frontend/containers.h"
#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <stdbool.h>

enum { IR_GENERIC = 0, IR_GLOBAL = 1, IR_SHARED = 3, IR_CONSTANT = 4, IR_LOCAL = 5 };

/* In each loop, the body may erase the current item. What it inserts just after that item is skipped. */
#define IR_EACH(item, first, next)                                                                           \
  for (LLVMValueRef item = (first), item##_next; (item) && (item##_next = next(item), true);                 \
       (item) = item##_next)
#define IR_EACH_FUNCTION(function, ir) IR_EACH (function, LLVMGetFirstFunction(ir), LLVMGetNextFunction)
#define IR_EACH_GLOBAL(global, ir) IR_EACH (global, LLVMGetFirstGlobal(ir), LLVMGetNextGlobal)
#define IR_EACH_INSTRUCTION(instruction, function) IR_EACH (instruction, ir_first(function), ir_next)
#define IR_EACH_USE(use, value)                                                                              \
  for (LLVMUseRef use = LLVMGetFirstUse(value); use; (use) = LLVMGetNextUse(use))

/* A pointer and a count, as two arguments. */
#define IR_VALUES(...)                                                                                       \
  (LLVMValueRef[]){__VA_ARGS__}, sizeof((LLVMValueRef[]){__VA_ARGS__}) / sizeof(LLVMValueRef)

typedef LIST(LLVMValueRef) value_list;
typedef LIST(LLVMTypeRef) type_list;
typedef LIST(LLVMAttributeRef) attribute_list;

typedef struct ir_builder {
  LLVMModuleRef ir;
  LLVMContextRef llvm;
  LLVMTargetDataRef layout;
  LLVMBuilderRef b;
  LLVMTypeRef none, i1, i8, i16, i32, i64, f32, f64, ptr;
} ir_builder;

/* The scope owns what these two make. */
LLVMBuilderRef ir_new_builder(LLVMContextRef llvm);
ir_builder ir_builder_create(LLVMModuleRef ir);

/* Looking. */

LLVMValueRef ir_first(LLVMValueRef function);
LLVMValueRef ir_next(LLVMValueRef instruction); /* across blocks */
LLVMValueRef ir_function_of(LLVMValueRef instruction);
const char *ir_name(LLVMValueRef value);
/* 0 for what is no instruction. */
LLVMOpcode ir_opcode(LLVMValueRef value);
/* "" for anything but a direct call. */
const char *ir_callee_name(LLVMValueRef value);
/* The inline assembly that `value` calls, or NULL. */
LLVMValueRef ir_called_asm(LLVMValueRef value);
/* The rest of `text` after `prefix`, or NULL. */
const char *ir_skip(const char *text, const char *prefix);
/* Whether one of the names in `list`, which spaces separate, is `name` or a part of it that ends at a dot. */
bool ir_name_in(const char *name, const char *list);
bool ir_is_kernel(LLVMValueRef function);
bool ir_touches_no_memory(LLVMValueRef function);
bool ir_is_speculatable(LLVMValueRef function);
/* Whether it is a load of memory that its kernel does not write. */
bool ir_is_invariant(LLVMValueRef instruction);
LLVMTypeKind ir_kind(LLVMValueRef value);
unsigned ir_space(LLVMValueRef pointer);
/* The operand that holds the address of a load, store or atomic, or -1. */
int ir_address_operand(LLVMValueRef instruction);
/* `from` must lead to the phi. */
LLVMValueRef ir_incoming_value(LLVMValueRef phi, LLVMBasicBlockRef from);
/* The type behind a byval parameter, or NULL. */
LLVMTypeRef ir_byval_type(LLVMValueRef function, unsigned parameter);
unsigned ir_global_alignment(LLVMValueRef global);
bool ir_is_dynamic_shared(LLVMValueRef global);
/* A string attribute of a function or a call, or NULL. */
const char *ir_string_attribute(LLVMValueRef holder, const char *key);

static inline uint64_t ir_align_up(uint64_t offset, uint64_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}
static inline LLVMValueRef ir_int(LLVMTypeRef type, uint64_t value) {
  return LLVMConstInt(type, value, true);
}

/* Building. */

void ir_before(ir_builder *e, LLVMValueRef instruction);
/* At the first place where a value of `function` can be used. */
void ir_after(ir_builder *e, LLVMValueRef function, LLVMValueRef value);
void ir_replace(LLVMValueRef instruction, LLVMValueRef value);
void ir_set_invariant(LLVMValueRef load, bool invariant);
/* Replaces the hints of the loop that `latch` closes. */
void ir_set_unroll_count(LLVMValueRef latch, unsigned count);
unsigned ir_attribute_kind(const char *name);
/* For a function or a call. */
void ir_add_attribute(LLVMValueRef holder, LLVMAttributeIndex index, const char *name, uint64_t value);
void ir_mark_pure(LLVMValueRef holder);
void ir_copy_attributes(LLVMValueRef from, LLVMValueRef to, LLVMAttributeIndex index);
attribute_list ir_attributes(LLVMValueRef holder, LLVMAttributeIndex index);
void ir_add_string_attribute(LLVMValueRef holder, const char *key, const char *value);
LLVMValueRef ir_byte_offset(ir_builder *e, LLVMValueRef pointer, uint64_t offset);
LLVMValueRef ir_load(ir_builder *e, LLVMTypeRef type, LLVMValueRef pointer, unsigned alignment);
LLVMValueRef ir_store(ir_builder *e, LLVMValueRef value, LLVMValueRef pointer, unsigned alignment);
/* Calls a function, a pointer or inline assembly, with the type that the arguments imply. */
LLVMValueRef ir_call(ir_builder *e, LLVMValueRef callee, LLVMTypeRef result, LLVMValueRef *arguments,
                     size_t count);
/* The same by name, declaring the function if need be. An intrinsic's name must be complete. */
LLVMValueRef ir_call_named(ir_builder *e, const char *name, LLVMTypeRef result, LLVMValueRef *arguments,
                           size_t count);
/* Calls an intrinsic that is overloaded on its first argument, and returns that type. */
LLVMValueRef ir_call_overloaded(ir_builder *e, const char *name, LLVMValueRef *arguments, size_t count);
/* Calls inline PTX that is a pure function of its arguments, $1 and up. `text` without operands is taken as
 * one instruction's name. */
LLVMValueRef ir_call_ptx(ir_builder *e, const char *text, LLVMTypeRef result, LLVMValueRef *arguments,
                         size_t count);
/* Moves every block of `from` to `to`, and leaves the builder at their start. */
void ir_move_body(ir_builder *e, LLVMValueRef from, LLVMValueRef to);
/* Moves what precedes `first` to a new block, without a terminator, that takes the old one's predecessors.
 * The old block keeps its end, so the phis after it stay right, and is returned. The builder is left in the
 * new one. */
LLVMBasicBlockRef ir_split_before(ir_builder *e, LLVMValueRef first);
/* Turns each constant that names a global variable, other than the variable itself, into instructions. */
void ir_expand_constants(ir_builder *e, LLVMValueRef function);
bool ir_names_global(LLVMValueRef constant);

#endif
