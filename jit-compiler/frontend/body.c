/* Turns each kernel into the body that kernel.h describes. */
#include "frontend/frontend.h"
#include <llvm-c/DebugInfo.h>
#include <string.h>

enum { MAX_FIELDS = 512 };

/* An aggregate is put together again on the stack, where SROA takes it apart. */
static void bind_parameters(ir_builder *e, LLVMValueRef function, const kfjit_kernel *kernel,
                            LLVMValueRef body) {
  uint32_t field = 0;
  for (uint32_t i = 0; i < kernel->parameter_count; i++) {
    const kfjit_parameter *parameter = &kernel->parameters[i];
    LLVMValueRef old = LLVMGetParam(function, i), value;
    if (parameter->aggregate) {
      value = LLVMBuildAlloca(e->b, LLVMArrayType2(e->i8, parameter->size), "");
      LLVMSetAlignment(value, MAX(parameter->alignment, KFJIT_BLOCK_ALIGNMENT));
      for (; field < kernel->field_count && kfjit_is_field_of(&kernel->fields[field], parameter); field++)
        ir_store(e, LLVMGetParam(body, field),
                 ir_byte_offset(e, value, kernel->fields[field].offset - parameter->offset), 1);
      if (!ir_byval_type(function, i)) value = ir_load(e, LLVMTypeOf(old), value, 1);
    } else {
      value = LLVMGetParam(body, field++);
    }
    if (ir_kind(old) == LLVMPointerTypeKind) value = LLVMBuildPointerCast(e->b, value, LLVMTypeOf(old), "");
    LLVMReplaceAllUsesWith(old, value);
  }
}

static void bind_variables(ir_builder *e, const kfjit_kernel *kernel, LLVMValueRef body) {
  ir_map *addresses = NULL;
  for (uint32_t i = 0; i < kernel->field_count; i++) {
    if (kernel->fields[i].kind != KFJIT_VARIABLE) continue;
    LLVMValueRef global = LLVMGetNamedGlobal(e->ir, kernel->fields[i].variable);
    ir_map_put(&addresses, global, LLVMBuildPointerCast(e->b, LLVMGetParam(body, i), LLVMTypeOf(global), ""));
  }
  IR_EACH_INSTRUCTION (instruction, body) {
    for (int i = 0; addresses && i < LLVMGetNumOperands(instruction); i++) {
      LLVMValueRef address = ir_map_get(addresses, LLVMGetOperand(instruction, i));
      if (address) LLVMSetOperand(instruction, i, address);
    }
  }
  ir_map_free(&addresses);
}

static void drop_metadata(LLVMValueRef body) {
  IR_EACH_INSTRUCTION (instruction, body) {
    size_t count;
    LLVMValueMetadataEntry *entries = LLVMInstructionGetAllMetadataOtherThanDebugLoc(instruction, &count);
    for (size_t i = 0; i < count; i++)
      LLVMSetMetadata(instruction, LLVMValueMetadataEntriesGetKind(entries, i), NULL);
    LLVMDisposeValueMetadataEntries(entries);
    /* Launch bounds narrow the ranges of ids. */
    if (LLVMIsACallInst(instruction))
      LLVMRemoveCallSiteEnumAttribute(instruction, LLVMAttributeReturnIndex, ir_attribute_kind("range"));
  }
}

static kfjit_normal_kernel extract(ir_builder *e, LLVMValueRef function) {
  kfjit_normal_kernel normal = {0};
  const kfjit_kernel *kernel = &normal.kernel;
  LLVMValueRef body = NULL;
  type_list types = kfjit_describe_kernel(e, function, &normal.kernel);
  if (kernel->field_count > MAX_FIELDS) {
    normal.unfusable = "its parameters hold too many scalars";
  } else if (ir_string_attribute(function, "nvvm.cluster_dim")) {
    normal.unfusable = "it runs in clusters";
  } else {
    const char *doubt = ir_string_attribute(function, KFJIT_DOUBT);
    if (doubt) normal.unfusable = scope_format("%s", doubt);
    body = LLVMAddFunction(e->ir, "", LLVMFunctionType(e->none, types.at, types.count, false));
    ir_add_attribute(body, LLVMAttributeFunctionIndex, "convergent", 0);
    ir_move_body(e, function, body);
    bind_parameters(e, function, kernel, body);
    bind_variables(e, kernel, body);
  }
  LLVMReplaceAllUsesWith(function, LLVMGetPoison(e->ptr));
  LLVMDeleteFunction(function);
  if (body) LLVMSetValueName2(body, kernel->symbol, strlen(kernel->symbol));
  return normal;
}

static kf_status simplify(kfjit *jit, LLVMModuleRef ir) {
  KF_TRY(kfjit_split_copies(jit, ir));
  KF_TRY(kfjit_promote_stack(jit, ir));
  KF_TRY(kfjit_recover_pointers(jit, ir));
  KF_TRY(kfjit_run_passes(jit, ir, "function(adce,early-cse)"));
  kfjit_reroll_loops(ir);
  KF_TRY(kfjit_run_passes(
      jit, ir,
      "function(unreachableblockelim,adce,early-cse,lower-switch,unreachableblockelim,loop-simplify,lcssa)"));
  kfjit_unseal_divisions(ir);
  return KF_OK;
}

kf_status kfjit_extract_kernels(kfjit *jit, LLVMModuleRef ir, normal_kernel_list *kernels) {
  ir_builder e = ir_builder_create(ir);
  IR_EACH_FUNCTION (function, ir)
    if (ir_is_kernel(function)) PUSH(*kernels, extract(&e, function));
  kf_status status = simplify(jit, ir);
  for (int i = 0; i < kernels->count && !status; i++) {
    kfjit_normal_kernel *normal = &kernels->at[i];
    LLVMValueRef body = LLVMGetNamedFunction(ir, normal->kernel.symbol);
    if (!body) continue;
    ir_expand_constants(&e, body);
    drop_metadata(body);
    const char *obstacle = kfjit_find_obstacle(body);
    if (obstacle) {
      normal->unfusable = obstacle;
    } else {
      kfjit_find_field_accesses(body, (kfjit_field *)normal->kernel.fields);
      kfjit_find_reach(body, &normal->kernel);
    }
    if (normal->unfusable) LLVMDeleteFunction(body);
  }
  return status;
}
