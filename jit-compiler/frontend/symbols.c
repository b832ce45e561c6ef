/* Makes kernels and variables visible to the driver and everything else private and inlinable, and drops the
 * attributes that were derived from inline PTX's claims or for another architecture. */
#include "frontend/frontend.h"
#include <ctype.h>
#include <llvm-c/Comdat.h>
#include <stdio.h>
#include <string.h>

static const char *const derived_attributes[] = {"readonly", "readnone", "writeonly", "captures",
                                                 "initializes"};

static bool keeps(LLVMAttributeRef attribute) {
  if (!LLVMIsStringAttribute(attribute)) return false;
  unsigned length;
  const char *key = LLVMGetStringAttributeKind(attribute, &length);
  return ir_skip(key, "nvvm.") || ir_skip(key, "denormal-fp-math") || ir_skip(key, "kfuse-");
}

static void reset_function(LLVMValueRef function) {
  attribute_list attributes = ir_attributes(function, LLVMAttributeFunctionIndex);
  for (int i = 0; i < attributes.count; i++) {
    if (keeps(attributes.at[i])) continue;
    if (LLVMIsStringAttribute(attributes.at[i])) {
      unsigned length;
      const char *key = LLVMGetStringAttributeKind(attributes.at[i], &length);
      LLVMRemoveStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, key, length);
    } else {
      LLVMRemoveEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                                     LLVMGetEnumAttributeKind(attributes.at[i]));
    }
  }
  for (unsigned parameter = 1; parameter <= LLVMCountParams(function); parameter++)
    for (size_t i = 0; i < KF_COUNT(derived_attributes); i++)
      LLVMRemoveEnumAttributeAtIndex(function, parameter, ir_attribute_kind(derived_attributes[i]));
  ir_add_attribute(function, LLVMAttributeFunctionIndex, "convergent", 0);
  ir_add_attribute(function, LLVMAttributeFunctionIndex, "nounwind", 0);
  if (!ir_is_kernel(function)) ir_add_attribute(function, LLVMAttributeFunctionIndex, "alwaysinline", 0);
  IR_EACH_INSTRUCTION (call, function) {
    if (!LLVMIsACallInst(call) || ir_called_asm(call)) continue;
    LLVMRemoveCallSiteEnumAttribute(call, LLVMAttributeFunctionIndex, ir_attribute_kind("noinline"));
    LLVMRemoveCallSiteEnumAttribute(call, LLVMAttributeFunctionIndex, ir_attribute_kind("memory"));
  }
}

static void set_linkage(LLVMValueRef global, bool visible) {
  LLVMSetLinkage(global, visible ? LLVMExternalLinkage : LLVMInternalLinkage);
  LLVMSetVisibility(global, LLVMDefaultVisibility);
  LLVMSetSection(global, "");
  LLVMSetComdat(global, NULL);
}

static bool is_ptx_name(const char *name) {
  if (!*name || isdigit((unsigned char)*name) || (!name[1] && !isalpha((unsigned char)*name))) return false;
  for (; *name; name++)
    if (!isalnum((unsigned char)*name) && *name != '_' && *name != '$') return false;
  return true;
}

static void give_ptx_name(LLVMModuleRef ir, LLVMValueRef global) {
  char name[32];
  for (unsigned i = 0; !is_ptx_name(ir_name(global)); i++) {
    int length = snprintf(name, sizeof name, "kfuse_unnamed_%u", i);
    if (!LLVMGetNamedGlobal(ir, name)) LLVMSetValueName2(global, name, length);
  }
}

bool kfjit_is_variable(LLVMValueRef global) {
  if (ir_space(global) == IR_SHARED) return false;
  LLVMValueRef value = LLVMGetInitializer(global);
  return !LLVMIsGlobalConstant(global) || LLVMIsExternallyInitialized(global) || !value ||
         ir_names_global(value);
}

kf_status kfjit_prepare_symbols(kfjit *jit, LLVMModuleRef ir) {
  (void)jit;
  IR_EACH_FUNCTION (function, ir) {
    if (LLVMIsDeclaration(function)) continue;
    if (ir_is_kernel(function) && !is_ptx_name(ir_name(function)))
      return kf_fail(KF_INVALID_MODULE, "\"%s\" is not a valid name for a kernel", ir_name(function));
    set_linkage(function, ir_is_kernel(function));
    reset_function(function);
  }
  IR_EACH_GLOBAL (global, ir) {
    if (ir_name_in(ir_name(global), "llvm.used llvm.compiler.used") && !LLVMGetFirstUse(global)) {
      LLVMDeleteGlobal(global);
    } else if (ir_skip(ir_name(global), "llvm.")) {
      return kf_fail(KF_UNSUPPORTED, "%s is not supported in device code", ir_name(global));
    } else if (ir_is_dynamic_shared(global)) {
      give_ptx_name(ir, global);
    } else if (!LLVMIsDeclaration(global)) {
      bool variable = kfjit_is_variable(global);
      set_linkage(global, variable);
      if (variable) LLVMSetExternallyInitialized(global, true), give_ptx_name(ir, global);
    }
  }
  return KF_OK;
}
