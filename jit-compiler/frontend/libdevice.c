/* Links the parts of NVIDIA's math library that a module needs. NVPTX has no instruction for llvm.pow and
 * its kin, so those become library calls first. */
#include "frontend/frontend.h"
#include "support/toolkit.h"
#include "target/target.h"
#include <llvm-c/BitReader.h>
#include <llvm-c/Linker.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static const char library_math[] = "sin cos tan asin acos atan atan2 sinh cosh tanh exp exp2 exp10 log log2 "
                                   "log10 pow powi ldexp";
static const char approximable[] = "sin cos exp2 log2 tanh";

static void call_library(ir_builder *e, LLVMValueRef instruction) {
  LLVMTypeRef type = LLVMTypeOf(instruction);
  if (type != e->f32 && type != e->f64) return;
  const char *name = ir_skip(ir_callee_name(instruction), "llvm.");
  if (ir_opcode(instruction) == LLVMFRem)
    name = "fmod";
  else if (!name || !ir_name_in(name, library_math))
    return;
  if (type == e->f32 && ir_name_in(name, approximable) &&
      LLVMGetFastMathFlags(instruction) & LLVMFastMathApproxFunc)
    return;
  char symbol[32];
  snprintf(symbol, sizeof symbol, "__nv_%.*s%s", (int)strcspn(name, "."), name, type == e->f32 ? "f" : "");
  bool binary = !LLVMIsACallInst(instruction) || LLVMGetNumArgOperands(instruction) == 2;
  LLVMValueRef arguments[] = {LLVMGetOperand(instruction, 0), LLVMGetOperand(instruction, 1)};
  ir_before(e, instruction);
  ir_replace(instruction, ir_call_named(e, symbol, type, arguments, 1 + binary));
}

static kf_status read_library(kfjit *jit, LLVMModuleRef *library) {
  const char *toolkit = kf_cuda_toolkit();
  if (!toolkit) return kf_fail(KF_NOT_FOUND, "no CUDA toolkit was found; set CUDA_HOME");
  char path[KF_LONGEST_PATH];
  snprintf(path, sizeof path, "%s/" KF_LIBDEVICE, toolkit);
  LLVMMemoryBufferRef buffer;
  if (!LLVMCreateMemoryBufferWithContentsOfFile(path, &buffer, &jit->diagnostic)) {
    jit->library_hash = XXH3_64bits(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMParseBitcodeInContext2(jit->llvm, buffer, library);
    LLVMDisposeMemoryBuffer(buffer);
  }
  return kfjit_take_diagnostic(jit, KF_INVALID_MODULE);
}

static kf_status link_library(kfjit *jit, LLVMModuleRef ir) {
  LLVMModuleRef library = NULL;
  KF_TRY(read_library(jit, &library));
  kfjit_retarget(library, jit->nvptx);
  /* The linker takes a linkonce definition only if it is used. */
  IR_EACH_FUNCTION (function, library) {
    if (!LLVMIsDeclaration(function) && LLVMGetLinkage(function) == LLVMExternalLinkage)
      LLVMSetLinkage(function, LLVMLinkOnceODRLinkage);
  }
  return LLVMLinkModules2(ir, library) ? kfjit_take_diagnostic(jit, KF_INVALID_MODULE) : KF_OK;
}

/* Answers the library's questions about the build as nvcc's defaults do. */
static void answer_reflection(kfjit *jit, ir_builder *e, LLVMValueRef call) {
  if (!ir_name_in(ir_callee_name(call), "__nvvm_reflect llvm.nvvm.reflect") ||
      LLVMGetNumArgOperands(call) != 1 || LLVMTypeOf(call) != e->i32)
    return;
  LLVMValueRef text = LLVMGetOperand(call, 0);
  while (LLVMIsAUser(text) && !LLVMIsAPHINode(text) && LLVMGetNumOperands(text))
    text = LLVMGetOperand(text, 0);
  if (!LLVMIsAConstantDataArray(text) || !LLVMIsConstantString(text)) return;
  size_t length;
  const char *question = LLVMGetAsString(text, &length);
  if (!memchr(question, 0, length)) return;
  static const char flag_name[] = "nvvm-reflect-ftz";
  LLVMMetadataRef flag = LLVMGetModuleFlag(e->ir, flag_name, sizeof flag_name - 1);
  uint64_t answer = ir_skip(question, "__CUDA_PREC_") != NULL;
  if (!strcmp(question, "__CUDA_ARCH")) answer = jit->device.compute_capability * 10ULL;
  if (!strcmp(question, "__CUDA_FTZ") && flag)
    answer = LLVMGetOperand(LLVMMetadataAsValue(e->llvm, flag), 0) != ir_int(e->i32, 0);
  ir_replace(call, ir_int(e->i32, answer));
}

kf_status kfjit_link_libdevice(kfjit *jit, LLVMModuleRef ir) {
  ir_builder e = ir_builder_create(ir);
  IR_EACH_FUNCTION (function, ir)
    IR_EACH_INSTRUCTION (instruction, function) call_library(&e, instruction);
  char needed[64] = "";
  IR_EACH_FUNCTION (function, ir) {
    if (LLVMIsDeclaration(function) && LLVMGetFirstUse(function) && ir_skip(ir_name(function), "__nv_"))
      snprintf(needed, sizeof needed, "%s", ir_name(function));
  }
  kf_status status = *needed ? kf_annotate(link_library(jit, ir), "%s needs libdevice", needed) : KF_OK;
  if (!status)
    IR_EACH_FUNCTION (function, ir)
      IR_EACH_INSTRUCTION (call, function) answer_reflection(jit, &e, call);
  return status;
}
