/* Loads, stores, atomics and fences. */
#include "frontend/ptx/reader.h"
#include <string.h>

#define ELEMENTS "b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64"

/* In a whole module, parameters and the stack are allocas, and their addresses are generic. */
static LLVMTypeRef take_space(ptx_reader *r) {
  static const unsigned spaces[] = {IR_GLOBAL, IR_SHARED, IR_SHARED, IR_CONSTANT, IR_LOCAL};
  int which =
      ptx_take_one(r, r->is_inline ? "global shared shared::cta const local"
                                   : "global shared shared::cta const local param param::entry param::func");
  bool generic = which < 0 || (which >= 4 && !r->is_inline);
  return LLVMPointerTypeInContext(r->e.llvm, generic ? IR_GENERIC : spaces[which]);
}

static LLVMValueRef read_address(ptx_reader *r, int operand, LLVMTypeRef space) {
  ir_builder *e = &r->e;
  ptx_atom base = ptx_atom_of(r, operand, 0);
  const ptx_operand *shape = &r->instruction.operands[operand];
  if (shape->shape != '[') ptx_unknown(r);
  ptx_symbol *symbol = ptx_find(r, base.token);
  LLVMValueRef offset = ir_int(e->i64, 0);
  if (shape->count > 1) offset = ptx_read_atom(r, ptx_atom_of(r, operand, 1), PTX_TYPE('s', 64));
  if (symbol && symbol->kind == PTX_MEMORY) return LLVMBuildGEP2(e->b, e->i8, symbol->value, &offset, 1, "");
  /* A 32-bit base may be negative until its offset is added. */
  bool narrow = symbol && symbol->type == e->i32;
  LLVMValueRef address = ptx_read_atom(r, base, PTX_TYPE('u', narrow ? 32 : 64));
  if (shape->count > 1)
    address = LLVMBuildAdd(e->b, address, LLVMBuildTruncOrBitCast(e->b, offset, LLVMTypeOf(address), ""), "");
  return LLVMBuildIntToPtr(e->b, address, space, "");
}

static void build_fence(ptx_reader *r, int scope) {
  static const char *const fences[] = {"llvm.nvvm.membar.cta", "llvm.nvvm.membar.gl", "llvm.nvvm.membar.sys"};
  ir_call_named(&r->e, fences[scope], r->e.none, NULL, 0);
}

static void lift_fence(ptx_reader *r, int which) {
  ptx_need_operands(r, 0);
  ptx_take(r, "sc acq_rel");
  int scope = ptx_take_one(r, which ? "cta gpu sys" : "cta gl sys");
  if (scope < 0) ptx_unknown(r);
  build_fence(r, scope);
}

/* The NVPTX back end drops the order and scope of an atomic, so on a GPU those that matter stay as PTX. On
 * the host, fences on both sides give any order. */
static bool take_order(ptx_reader *r) {
  ptx_take(r, r->runs_ptx ? "cta gpu" : "cta gpu sys");
  bool ordered = !r->runs_ptx && ptx_take(r, "acquire release acq_rel");
  if (ordered) build_fence(r, 2);
  return ordered;
}

static void take_cache_hints(ptx_reader *r) {
  while (ptx_take(r, "weak ca wb L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last "
                     "L1::no_allocate L2::64B L2::128B L2::256B")) {
  }
}

/* 1, or the length of the vector that the modifiers name. The operand must have as many registers. */
static int take_count(ptx_reader *r, int operand) {
  int count = 1 << (ptx_take_one(r, "v2 v4 v8") + 1);
  const ptx_operand *data = &r->instruction.operands[operand];
  if (data->count != count || (data->shape && data->shape != '{')) ptx_unknown(r);
  return count;
}

static LLVMTypeRef vector_type(ptx_reader *r, ptx_type type, int count) {
  return count > 1 ? LLVMVectorType(ptx_llvm_type(r, type), count) : ptx_llvm_type(r, type);
}

static LLVMValueRef read_registers(ptx_reader *r, int operand, ptx_type type, int count) {
  LLVMValueRef value = LLVMGetPoison(vector_type(r, type, count));
  for (int i = 0; i < count; i++) {
    LLVMValueRef element = ptx_read_atom(r, ptx_atom_of(r, operand, i), type);
    value = count > 1 ? LLVMBuildInsertElement(r->e.b, value, element, ir_int(r->e.i32, i), "") : element;
  }
  return value;
}

static void write_registers(ptx_reader *r, LLVMValueRef value, ptx_type type, int count) {
  for (int i = 0; i < count; i++)
    ptx_write_atom(r, ptx_atom_of(r, 0, i),
                   count > 1 ? LLVMBuildExtractElement(r->e.b, value, ir_int(r->e.i32, i), "") : value,
                   type.kind == 's');
}

static void lift_access(ptx_reader *r, int which) {
  enum { ST, LD, LDU };
  ir_builder *e = &r->e;
  bool stores = which == ST;
  ptx_need_operands(r, 2);
  ptx_type type = ptx_type_in(r, 0, ELEMENTS);
  int count = take_count(r, stores);
  bool ordered = take_order(r), invariant = !stores && ptx_take(r, "nc"), streaming = ptx_take(r, "cs lu");
  /* Whoever bypasses the first cache, or pins a load, may be watching for another block's store. */
  bool shared_with_others = ptx_take(r, stores ? "volatile relaxed" : "volatile relaxed cv cg") || ordered;
  ptx_take(r, "cg wt");
  take_cache_hints(r);
  LLVMValueRef address = read_address(r, !stores, take_space(r)), access;
  unsigned alignment = count * type.bits / 8;
  if (stores) {
    access = ir_store(e, read_registers(r, 1, type, count), address, alignment);
  } else {
    access = ir_load(e, vector_type(r, type, count), address, alignment);
    write_registers(r, access, type, count);
  }
  LLVMSetVolatile(access, !invariant && (shared_with_others || (r->volatile_asm && !stores && !streaming)));
  if (invariant) ir_set_invariant(access, true);
  if (ordered) build_fence(r, 2);
}

/* Atomically adds an operand that has one or more registers of one or two floats each. */
static void add_floats(ptx_reader *r, LLVMValueRef address, ptx_type type, bool returns) {
  ir_builder *e = &r->e;
  int count = take_count(r, returns + 1);
  if (count > 1 && (type.bits == 64 || count * type.lanes * type.bits > 128)) ptx_unknown(r);
  LLVMTypeRef element = type.bits > 16     ? ptx_llvm_type(r, type)
                        : type.kind == 'h' ? LLVMBFloatTypeInContext(e->llvm)
                                           : LLVMHalfTypeInContext(e->llvm);
  LLVMValueRef value = read_registers(r, returns + 1, type, count);
  LLVMTypeRef registers = LLVMTypeOf(value);
  value = LLVMBuildBitCast(
      e->b, value, count * type.lanes > 1 ? LLVMVectorType(element, count * type.lanes) : element, "");
  LLVMValueRef old =
      LLVMBuildAtomicRMW(e->b, LLVMAtomicRMWBinOpFAdd, address, value, LLVMAtomicOrderingMonotonic, false);
  if (returns) write_registers(r, LLVMBuildBitCast(e->b, old, registers, ""), type, count);
}

static void lift_atomic(ptx_reader *r, int returns) {
  enum { ADD, MIN, MAX, CAS = 9 };
  static const LLVMAtomicRMWBinOp operations[] = {
      LLVMAtomicRMWBinOpAdd,  LLVMAtomicRMWBinOpUMin,     LLVMAtomicRMWBinOpUMax,
      LLVMAtomicRMWBinOpAnd,  LLVMAtomicRMWBinOpOr,       LLVMAtomicRMWBinOpXor,
      LLVMAtomicRMWBinOpXchg, LLVMAtomicRMWBinOpUIncWrap, LLVMAtomicRMWBinOpUDecWrap};
  ir_builder *e = &r->e;
  int which = ptx_take_one(r, "add min max and or xor exch inc dec cas");
  if (which < 0) ptx_unknown(r);
  ptx_need_operands(r, returns + 2 + (which == CAS));
  ptx_type type = ptx_type_in(
      r, 0, which == ADD ? "u32 s32 u64 f16 bf16 f16x2 bf16x2 f32 f64" : "b16 b32 b64 u32 u64 s32 s64");
  ptx_take(r, "relaxed"), ptx_take(r, "noftz");
  bool ordered = take_order(r);
  LLVMValueRef address = read_address(r, returns, take_space(r)), old = NULL;
  if (ir_space(address) == IR_CONSTANT || ir_space(address) == IR_LOCAL) ptx_unknown(r);
  if (ptx_is_float(type)) {
    add_floats(r, address, type, returns);
  } else if (which == CAS) {
    LLVMValueRef expected = ptx_read(r, returns + 1, type);
    old = LLVMBuildAtomicCmpXchgSyncScope(e->b, address, expected, ptx_read(r, returns + 2, type),
                                          LLVMAtomicOrderingMonotonic, LLVMAtomicOrderingMonotonic,
                                          LLVMGetSyncScopeID(e->llvm, "device", strlen("device")));
    old = LLVMBuildExtractValue(e->b, old, 0, "");
  } else {
    LLVMAtomicRMWBinOp operation = operations[which];
    if (type.kind == 's' && (which == MIN || which == MAX))
      operation = which == MIN ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpMax;
    old = LLVMBuildAtomicRMW(e->b, operation, address, ptx_read(r, returns + 1, type),
                             LLVMAtomicOrderingMonotonic, false);
  }
  if (returns && old) ptx_write(r, old);
  if (ordered) build_fence(r, 2);
}

static void lift_address_cast(ptx_reader *r, int which) {
  (void)which;
  ir_builder *e = &r->e;
  ptx_need_operands(r, 2);
  ptx_type type = ptx_type_in(r, 0, "u64");
  bool from_generic = ptx_take(r, "to");
  LLVMTypeRef space = take_space(r);
  LLVMValueRef address = LLVMBuildIntToPtr(e->b, ptx_read(r, 1, type), from_generic ? e->ptr : space, "");
  ptx_write(r, LLVMBuildPointerCast(e->b, address, from_generic ? space : e->ptr, ""));
}

static void lift_space_test(ptx_reader *r, int which) {
  static const char *const tests[] = {"llvm.nvvm.isspacep.global", "llvm.nvvm.isspacep.shared",
                                      "llvm.nvvm.isspacep.local", "llvm.nvvm.isspacep.const"};
  ptx_need_operands(r, 2);
  which = ptx_take(r, "shared::cta") ? 1 : ptx_take_one(r, "global shared local const");
  if (which < 0) ptx_unknown(r);
  LLVMValueRef address = LLVMBuildIntToPtr(r->e.b, ptx_read(r, 1, PTX_TYPE('u', 64)), r->e.ptr, "");
  ptx_write(r, ir_call_named(&r->e, tests[which], r->e.i1, &address, 1));
}

static void lift_prefetch(ptx_reader *r, int which) {
  (void)which;
  take_space(r);
  ptx_take(r, "L1 L2 L2::evict_last L2::evict_normal");
}

const ptx_handler ptx_memory_handlers[] = {{"st ld ldu", lift_access},
                                           {"red atom", lift_atomic},
                                           {"membar fence", lift_fence},
                                           {"cvta", lift_address_cast},
                                           {"isspacep", lift_space_test},
                                           {"prefetch prefetchu", lift_prefetch},
                                           {0}};
