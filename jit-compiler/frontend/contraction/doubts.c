/* Finds the kernels whose pairing depends on what ptxas does before it contracts.
 *
 * ptxas may unroll a loop, hoist from it, keep a local array in registers, or carry a constant into a callee,
 * by thresholds that are its own. So all of that is done to a copy of the module, which is then paired too.
 * ptxas lies between the two, and if every copy of each instruction is paired as the original is, so is
 * ptxas's.
 *
 * A product that is added up in a loop and also read after it is the typical doubt: unrolled, only the last
 * turn's is read, and the others are contracted. */
#include "frontend/contraction/contraction.h"

static bool has_open_product(LLVMValueRef function) {
  IR_EACH_INSTRUCTION (instruction, function)
    if (arithmetic_position(instruction) && arithmetic_of(instruction).operation >= ARITHMETIC_MUL)
      return true;
  return false;
}

static bool has_stack(LLVMModuleRef ir) {
  IR_EACH_FUNCTION (function, ir)
    IR_EACH_INSTRUCTION (instruction, function)
      if (LLVMIsAAllocaInst(instruction)) return true;
  return false;
}

/* ptxas never inlines, but it does compile a callee for the arguments that it gets. */
static kf_status inline_calls(kfjit *jit, ir_builder *e) {
  IR_EACH_FUNCTION (function, e->ir) {
    if (ir_is_kernel(function) || LLVMIsDeclaration(function)) continue;
    ir_before(e, ir_first(function));
    ptxas_blocks_split(e);
  }
  KF_TRY(kfjit_run_passes(jit, e->ir, "globaldce"));
  KF_TRY(kfjit_check_size(jit, e->ir));
  return kfjit_run_passes(jit, e->ir, "always-inline,globaldce");
}

static void mark_open_instructions(LLVMModuleRef ir, const char *attribute) {
  IR_EACH_FUNCTION (function, ir)
    IR_EACH_INSTRUCTION (call, function)
      if (arithmetic_position(call))
        ir_add_attribute(LLVMGetCalledValue(call), LLVMAttributeFunctionIndex, attribute, 0);
}

static void keep_kernels(LLVMModuleRef ir, bool (*is_wanted)(LLVMValueRef kernel)) {
  IR_EACH_FUNCTION (function, ir)
    if (ir_is_kernel(function) && !LLVMGetFirstUse(function) &&
        (LLVMIsDeclaration(function) || !is_wanted(function)))
      LLVMDeleteFunction(function);
}

static kf_status optimize(kfjit *jit, LLVMModuleRef ir, bool unrolls_wholly) {
  ir_builder e = ir_builder_create(ir);
  KF_TRY(unrolling_imitate(jit, &e, unrolls_wholly));
  if (has_stack(ir)) KF_TRY(kfjit_recover_pointers(jit, ir));
  /* Or instcombine would move each to the block of its use. */
  mark_open_instructions(ir, "convergent");
  return kfjit_run_passes(
      jit, ir, "function(adce,sroa,instcombine<no-verify-fixpoint>,sccp,unreachableblockelim,adce)");
}

static unsigned product_position(const pairing *decision) {
  return decision->product ? arithmetic_position(decision->product) : 0;
}

static bool agree(const pairing *a, const pairing *b) {
  return product_position(a) == product_position(b) && a->side == b->side && a->negated == b->negated &&
         a->contested == b->contested && a->scale == b->scale;
}

/* The position of an instruction of the optimized function that is paired otherwise than before, or 0. */
static unsigned find_disagreement(LLVMValueRef function, ir_map *decided, enum outlook outlook) {
  pairing_list decisions = pairing_decide(function, outlook);
  unsigned found = 0;
  for (int i = 0; i < decisions.count && !found; i++) {
    unsigned position = arithmetic_position(decisions.at[i].instruction);
    if (decisions.at[i].doubtful ||
        !agree(&decisions.at[i], ir_map_get_bytes(decided, &position, sizeof position)))
      found = position;
  }
  return found;
}

static void dispose_module(void *ir) { LLVMDisposeModule(ir); }

static LLVMModuleRef copy_module(LLVMModuleRef ir) {
  LLVMModuleRef copy = LLVMCloneModule(ir);
  scope_defer(copy, dispose_module);
  return copy;
}

static void mark_doubts(ptx_reader *r, LLVMModuleRef optimized, ir_map *decided, enum outlook outlook) {
  IR_EACH_FUNCTION (kernel, optimized) {
    unsigned position = ir_is_kernel(kernel) ? find_disagreement(kernel, decided, outlook) : 0;
    if (position)
      ir_add_string_attribute(LLVMGetNamedFunction(r->e.ir, ir_name(kernel)), KFJIT_DOUBT,
                              scope_format("it is not certain how ptxas contracts line %u of its PTX",
                                           r->tokens.at[position].line));
  }
}

kf_status doubts_find(kfjit *jit, ptx_reader *r, ir_map *decided) {
  bool any = false;
  IR_EACH_FUNCTION (function, r->e.ir) any = any || has_open_product(function);
  if (!any) return KF_OK;

  ir_builder e = ir_builder_create(copy_module(r->e.ir));
  KF_TRY(inline_calls(jit, &e));
  keep_kernels(e.ir, has_open_product);
  mark_doubts(r, e.ir, decided, SINKING);
  KF_TRY(kfjit_run_passes(
      jit, e.ir,
      "function(sroa,sccp,instsimplify),"
      "function(simplifycfg<no-speculate-blocks;no-simplify-cond-branch>,loop(loop-deletion))"));
  LLVMModuleRef looping = copy_module(e.ir);
  KF_TRY(optimize(jit, e.ir, true));
  mark_doubts(r, e.ir, decided, EAGER);
  /* A loop that stays one has its invariants hoisted. */
  keep_kernels(looping, unrolling_finds_loop);
  mark_open_instructions(looping, "speculatable");
  KF_TRY(kfjit_run_passes(jit, looping, "function(loop-mssa(licm))"));
  KF_TRY(optimize(jit, looping, false));
  mark_doubts(r, looping, decided, EAGER);
  return KF_OK;
}
