/* Refuses valid IR that a back end cannot compile, since it would abort the process rather than say so. */
#include "frontend/frontend.h"
#include "target/target.h"
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool is_known_space(unsigned space) { return space <= IR_LOCAL && space != 2; }

static bool is_supported(LLVMTypeRef type) {
  switch (LLVMGetTypeKind(type)) {
  case LLVMVoidTypeKind:
  case LLVMLabelTypeKind:
  case LLVMHalfTypeKind:
  case LLVMBFloatTypeKind:
  case LLVMFloatTypeKind:
  case LLVMDoubleTypeKind: return true;
  case LLVMIntegerTypeKind: return LLVMGetIntTypeWidth(type) <= 256;
  case LLVMPointerTypeKind: return is_known_space(LLVMGetPointerAddressSpace(type));
  case LLVMVectorTypeKind:
  case LLVMArrayTypeKind: return is_supported(LLVMGetElementType(type));
  case LLVMStructTypeKind:
    for (unsigned i = 0; i < LLVMCountStructElementTypes(type); i++)
      if (!is_supported(LLVMStructGetTypeAtIndex(type, i))) return false;
    return !LLVMIsOpaqueStruct(type);
  default: return false;
  }
}

static kf_status check_type(LLVMTypeRef type) {
  if (is_supported(type)) return KF_OK;
  char *text = LLVMPrintTypeToString(type);
  kf_status status = kf_fail(KF_UNSUPPORTED, "a GPU has no type %s", text);
  LLVMDisposeMessage(text);
  return status;
}

static kf_status check_callee(kfjit *jit, LLVMValueRef callee) {
  const char *name = ir_name(callee);
  if (LLVMGetFunctionCallConv(callee) == LLVMPTXKernelCallConv)
    return kf_fail(KF_UNSUPPORTED, "it names the kernel %s, and launches from the device are not supported",
                   name);
  if (!LLVMIsDeclaration(callee) || ir_name_in(name, "vprintf malloc free __assertfail") ||
      kfjit_is_sealed_division(callee))
    return KF_OK;
  if (!LLVMGetIntrinsicID(callee)) return kf_fail(KF_INVALID_MODULE, "%s is not defined", name);
  const kfjit_intrinsic *intrinsic = kfjit_find_intrinsic(name);
  if (!intrinsic) return kf_fail(KF_UNSUPPORTED, "%s is not supported in IR; load the kernel as PTX", name);
  if (intrinsic->first_capability <= jit->device.compute_capability) return KF_OK;
  return kf_fail(KF_UNSUPPORTED, "%s needs sm_%u, and the device is sm_%u", name, intrinsic->first_capability,
                 jit->device.compute_capability);
}

static bool has_known_scope(kfjit *jit, LLVMValueRef atomic) {
  static const char *const scopes[] = {"", "device", "block", "cluster"};
  for (size_t i = 0; i < KF_COUNT(scopes) - (jit->device.compute_capability < 90); i++)
    if (LLVMGetAtomicSyncScopeID(atomic) == LLVMGetSyncScopeID(jit->llvm, scopes[i], strlen(scopes[i])))
      return true;
  return false;
}

static bool is_wide_integer(LLVMValueRef value) {
  return ir_kind(value) == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(LLVMTypeOf(value)) > 64;
}

static bool may_be_constant(LLVMValueRef address) {
  while (ir_space(address) != IR_CONSTANT &&
         (LLVMIsAConstantExpr(address) || LLVMIsAGetElementPtrInst(address) ||
          LLVMIsAAddrSpaceCastInst(address)) &&
         ir_kind(LLVMGetOperand(address, 0)) == LLVMPointerTypeKind)
    address = LLVMGetOperand(address, 0);
  return ir_space(address) == IR_CONSTANT;
}

/* Whether each $ in inline PTX is an escape or names an operand. */
static bool is_well_formed(LLVMValueRef code) {
  size_t length;
  unsigned long operands = 0;
  for (const char *c = LLVMGetInlineAsmConstraintString(code, &length); *c && *c != '~'; c += *c == ',')
    operands++, c += strcspn(c, ",");
  for (const char *c = LLVMGetInlineAsmAsmString(code, &length); (c = strchr(c, '$')); c += 2) {
    if ((c[1] && strchr("$(|)", c[1])) || ir_skip(c, "${:uid}")) continue;
    const char *number = c + 1 + (c[1] == '{');
    char *end;
    if (!isdigit((unsigned char)*number) || strtoul(number, &end, 10) >= operands ||
        (c[1] == '{' && *end != '}'))
      return false;
  }
  return true;
}

static bool is_compilable_call(LLVMValueRef call) {
  const char *name = ir_callee_name(call);
  if (ir_name_in(name, "llvm.fptosi.sat llvm.fptoui.sat")) return !is_wide_integer(call);
  if (ir_name_in(name, "llvm.nvvm.atomic"))
    return !is_wide_integer(call) &&
           LLVMStoreSizeOfType(LLVMGetModuleDataLayout(LLVMGetGlobalParent(ir_function_of(call))),
                               LLVMTypeOf(call)) >= 4;
  return !ir_called_asm(call) || is_well_formed(ir_called_asm(call));
}

static bool is_compilable(kfjit *jit, LLVMTargetDataRef layout, LLVMValueRef instruction) {
  LLVMOpcode opcode = ir_opcode(instruction);
  if (LLVMIsATerminatorInst(instruction))
    return opcode == LLVMRet || opcode == LLVMBr || opcode == LLVMSwitch || opcode == LLVMUnreachable;
  if (opcode == LLVMVAArg || opcode == LLVMFRem) return false;
  if (opcode == LLVMAddrSpaceCast) return !ir_space(instruction) || !ir_space(LLVMGetOperand(instruction, 0));
  if (opcode == LLVMCall) return is_compilable_call(instruction);
  /* These would call the compiler's run-time library. */
  if (opcode == LLVMSIToFP || opcode == LLVMUIToFP) return !is_wide_integer(LLVMGetOperand(instruction, 0));
  if (opcode == LLVMFPToSI || opcode == LLVMFPToUI) return !is_wide_integer(instruction);
  if (!LLVMIsAtomic(instruction)) return true;
  if (!has_known_scope(jit, instruction)) return false;
  if (opcode == LLVMFence) return true;
  if (may_be_constant(LLVMGetOperand(instruction, ir_address_operand(instruction)))) return false;
  LLVMValueRef value = opcode == LLVMLoad ? instruction : LLVMGetOperand(instruction, opcode != LLVMStore);
  uint64_t size = LLVMStoreSizeOfType(layout, LLVMTypeOf(value));
  return (size <= 8 && LLVMGetAlignment(instruction) >= size) || kfjit_packed_atomic(jit, instruction);
}

static kf_status check_instruction(kfjit *jit, LLVMTargetDataRef layout, LLVMValueRef instruction) {
  KF_TRY(check_type(LLVMTypeOf(instruction)));
  for (int i = 0; i < LLVMGetNumOperands(instruction); i++) {
    LLVMValueRef operand = LLVMGetOperand(instruction, i);
    if (LLVMIsABlockAddress(operand)) return kf_fail(KF_UNSUPPORTED, "a label has no address on a GPU");
    KF_TRY(LLVMIsAFunction(operand) ? check_callee(jit, operand) : check_type(LLVMTypeOf(operand)));
  }
  if (is_compilable(jit, layout, instruction)) return KF_OK;
  char *text = LLVMPrintValueToString(instruction);
  kf_status status = kf_fail(KF_UNSUPPORTED, "a GPU cannot run `%.200s`", text + strspn(text, " "));
  LLVMDisposeMessage(text);
  return status;
}

static kf_status check_function(kfjit *jit, LLVMValueRef function) {
  LLVMTypeRef type = LLVMGlobalGetValueType(function);
  if (LLVMIsFunctionVarArg(type)) return kf_fail(KF_UNSUPPORTED, "variable arguments are not supported");
  if (ir_is_kernel(function) && LLVMGetTypeKind(LLVMGetReturnType(type)) != LLVMVoidTypeKind)
    return kf_fail(KF_INVALID_MODULE, "a kernel must return void");
  if (LLVMGetGC(function)) return kf_fail(KF_UNSUPPORTED, "garbage collection is not supported");
  LLVMTargetDataRef layout = LLVMGetModuleDataLayout(LLVMGetGlobalParent(function));
  for (unsigned i = 0; i < LLVMCountParams(function); i++) {
    LLVMTypeRef byval = ir_byval_type(function, i),
                parameter = byval ? byval : LLVMTypeOf(LLVMGetParam(function, i));
    KF_TRY(check_type(parameter));
    uint64_t size = LLVMABISizeOfType(layout, parameter);
    if (!size || size > INT16_MAX)
      return kf_fail(KF_UNSUPPORTED, "parameter %u has %llu bytes", i, (unsigned long long)size);
  }
  IR_EACH_INSTRUCTION (instruction, function) KF_TRY(check_instruction(jit, layout, instruction));
  return KF_OK;
}

/* PTX must define a variable before an initializer names it. */
static bool reaches(LLVMValueRef constant, LLVMValueRef global, ir_map **seen) {
  if (constant == global) return true;
  if (LLVMIsAFunction(constant) || !LLVMIsAConstant(constant) || ir_map_get(*seen, constant)) return false;
  ir_map_put(seen, constant, constant);
  for (int i = 0; i < LLVMGetNumOperands(constant); i++)
    if (reaches(LLVMGetOperand(constant, i), global, seen)) return true;
  return false;
}

static kf_status check_global(LLVMValueRef global) {
  KF_TRY(check_type(LLVMGlobalGetValueType(global)));
  unsigned space = ir_space(global);
  if (!is_known_space(space) || space == IR_LOCAL || LLVMIsThreadLocal(global))
    return kf_fail(KF_UNSUPPORTED, "it is not in global, constant or shared memory");
  LLVMValueRef value = LLVMGetInitializer(global);
  if (!value) return space == IR_SHARED ? KF_OK : kf_fail(KF_INVALID_MODULE, "it is not defined");
  if (space == IR_SHARED && !LLVMIsUndef(value))
    return kf_fail(KF_UNSUPPORTED, "shared memory cannot have an initial value");
  ir_map *seen = NULL;
  bool circular = reaches(value, global, &seen);
  ir_map_free(&seen);
  return circular ? kf_fail(KF_UNSUPPORTED, "its initial value refers to itself") : KF_OK;
}

kf_status kfjit_check_target(kfjit *jit, LLVMModuleRef ir) {
  if (LLVMGetFirstGlobalAlias(ir) || LLVMGetFirstGlobalIFunc(ir))
    return kf_fail(KF_UNSUPPORTED, "aliases are not supported in device code");
  size_t length;
  LLVMGetModuleInlineAsm(ir, &length);
  if (length)
    return kf_fail(KF_UNSUPPORTED, "inline PTX outside a function is not supported; load the module as PTX");
  IR_EACH_GLOBAL (global, ir) KF_TRY(kf_annotate(check_global(global), "variable %s", ir_name(global)));
  IR_EACH_FUNCTION (function, ir) {
    if (!LLVMIsDeclaration(function))
      KF_TRY(kf_annotate(check_function(jit, function), "in %s", ir_name(function)));
  }
  return KF_OK;
}
