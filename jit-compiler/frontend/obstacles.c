/* What keeps a kernel from having a normal form. */
#include "frontend/frontend.h"
#include <string.h>

static const char *call_obstacle(LLVMValueRef call) {
  const char *name = ir_callee_name(call), *unknown = ir_string_attribute(call, KFJIT_UNKNOWN_PTX);
  if (unknown) return scope_format("it uses the PTX instruction %s", unknown);
  if (ir_called_asm(call) || !strcmp(name, "__assertfail")) return NULL;
  if (!*name) return "it calls through a pointer";
  if (!strcmp(name, "vprintf")) return "it calls printf";
  if (ir_name_in(name, "llvm.nvvm.membar")) return "it uses a memory fence";
  if (!LLVMIsDeclaration(LLVMGetCalledValue(call))) return "it calls a recursive function";
  const kfjit_intrinsic *intrinsic = kfjit_find_intrinsic(name);
  return intrinsic && intrinsic->fusable ? NULL : scope_format("it calls %s", name);
}

static const char *instruction_obstacle(LLVMValueRef instruction) {
  LLVMOpcode opcode = ir_opcode(instruction);
  if (opcode == LLVMFence) return "it uses a memory fence";
  if (opcode == LLVMAlloca &&
      (!LLVMIsAConstantInt(LLVMGetOperand(instruction, 0)) ||
       LLVMGetInstructionParent(instruction) != LLVMGetEntryBasicBlock(ir_function_of(instruction))))
    return "it allocates stack at run time";
  for (int i = 0; i < LLVMGetNumOperands(instruction) - (opcode == LLVMCall); i++) {
    LLVMValueRef operand = LLVMGetOperand(instruction, i);
    if (LLVMIsAFunction(operand)) return "it takes the address of a function";
    /* Each module has its own constant window, so only generic addresses carry over to a fused one. */
    if (ir_kind(operand) == LLVMPointerTypeKind && ir_space(operand) == IR_CONSTANT &&
        !LLVMIsAGlobalVariable(operand) &&
        (opcode == LLVMPtrToInt || opcode == LLVMCall || opcode == LLVMStore || LLVMIsAIntToPtrInst(operand)))
      return "it computes with addresses in constant memory";
  }
  return opcode == LLVMCall ? call_obstacle(instruction) : NULL;
}

const char *kfjit_find_obstacle(LLVMValueRef function) {
  IR_EACH_INSTRUCTION (instruction, function) {
    const char *obstacle = instruction_obstacle(instruction);
    if (obstacle) return obstacle;
  }
  return NULL;
}
