/* Takes from the IR each licence to call a GPU's behaviour undefined.
 *
 * A GPU wraps, counts the bits of zero, and reads some value from a register that was never written. For LLVM
 * these are poison or worse. One kernel alone rarely shows that, since its operands come from memory. Once
 * fusion forwards a value, LLVM may fold it otherwise than the hardware would, or delete all that follows,
 * other launches' stores included.
 *
 * So the promises of the source are dropped before any pass runs, and each undefined value that SROA brings
 * to light becomes zero before the next pass sees it. Flags that LLVM infers later are facts, and stay.
 * Shifts, floating point and divisions have files of their own. */
#include "frontend/frontend.h"

LLVMValueRef kfjit_drop_flags(ir_builder *e, LLVMValueRef instruction) {
  switch (ir_opcode(instruction)) {
  case LLVMAdd:
  case LLVMSub:
  case LLVMMul:
  case LLVMShl:
  case LLVMTrunc: LLVMSetNSW(instruction, false), LLVMSetNUW(instruction, false); break;
  case LLVMUDiv:
  case LLVMSDiv:
  case LLVMLShr:
  case LLVMAShr: LLVMSetExact(instruction, false); break;
  case LLVMZExt:
  case LLVMUIToFP: LLVMSetNNeg(instruction, false); break;
  /* Analysis must still see a sum, and LLVM cannot always find again that it is one. */
  case LLVMOr: {
    if (!LLVMGetIsDisjoint(instruction)) break;
    ir_before(e, instruction);
    LLVMValueRef sum = LLVMBuildAdd(e->b, LLVMGetOperand(instruction, 0), LLVMGetOperand(instruction, 1), "");
    ir_replace(instruction, sum);
    return sum;
  }
  case LLVMICmp: LLVMSetICmpSameSign(instruction, false); break;
  case LLVMGetElementPtr: LLVMGEPSetNoWrapFlags(instruction, 0); break;
  default:
    if (ir_name_in(ir_callee_name(instruction), "llvm.ctlz llvm.cttz llvm.abs"))
      LLVMSetOperand(instruction, 1, ir_int(e->i1, 0));
  }
  return instruction;
}

static void drop_metadata(ir_builder *e, LLVMValueRef instruction) {
  static const char *const kinds[] = {"range",           "noundef", "nonnull",    "nofpclass",
                                      "dereferenceable", "tbaa",    "tbaa.struct"};
  for (size_t i = 0; i < KF_COUNT(kinds) && LLVMHasMetadata(instruction); i++)
    LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(e->llvm, kinds[i], strlen(kinds[i])), NULL);
}

/* From the result and the arguments of a function or a call. */
static void drop_attributes(LLVMValueRef holder, unsigned arguments) {
  static const char *const names[] = {"range", "noundef", "nonnull", "nofpclass", "dereferenceable"};
  for (size_t i = 0; i < KF_COUNT(names); i++)
    for (unsigned index = 0, kind = ir_attribute_kind(names[i]); index <= arguments; index++)
      (LLVMIsAFunction(holder) ? LLVMRemoveEnumAttributeAtIndex
                               : LLVMRemoveCallSiteEnumAttribute)(holder, index, kind);
}

static bool has_undefined_part(LLVMValueRef constant) {
  if (LLVMIsAConstantVector(constant) || LLVMIsAConstantStruct(constant) || LLVMIsAConstantArray(constant))
    for (int i = 0; i < LLVMGetNumOperands(constant); i++)
      if (has_undefined_part(LLVMGetOperand(constant, i))) return true;
  return LLVMIsUndef(constant);
}

/* A pointer that only some paths set is left alone, so that it still points into one array. */
static void zero_undefined_operands(ir_builder *e, LLVMValueRef instruction) {
  bool merges = LLVMIsAPHINode(instruction) || LLVMIsASelectInst(instruction);
  for (int i = 0; i < LLVMGetNumOperands(instruction); i++) {
    LLVMValueRef operand = LLVMGetOperand(instruction, i);
    if (!has_undefined_part(operand) || (merges && ir_kind(operand) == LLVMPointerTypeKind)) continue;
    ir_before(e, ir_first(ir_function_of(instruction)));
    LLVMSetOperand(instruction, i,
                   LLVMIsUndef(operand) ? LLVMConstNull(LLVMTypeOf(operand))
                                        : LLVMBuildFreeze(e->b, operand, ""));
  }
}

/* A load through a null pointer must still fault. */
static void allow_null(LLVMValueRef function) {
  if (!LLVMIsDeclaration(function))
    ir_add_attribute(function, LLVMAttributeFunctionIndex, "null_pointer_is_valid", 0);
}

static void define_values(LLVMModuleRef ir) {
  ir_builder e = ir_builder_create(ir);
  IR_EACH_FUNCTION (function, ir) {
    allow_null(function);
    IR_EACH_INSTRUCTION (instruction, function) zero_undefined_operands(&e, instruction);
  }
  kfjit_seal_divisions(ir);
}

kf_status kfjit_drop_promises(kfjit *jit, LLVMModuleRef ir) {
  (void)jit;
  ir_builder e = ir_builder_create(ir);
  IR_EACH_FUNCTION (function, ir) {
    if (LLVMIsDeclaration(function)) continue;
    drop_attributes(function, LLVMCountParams(function));
    for (unsigned i = 0; ir_is_kernel(function) && i < LLVMCountParams(function); i++)
      ir_add_attribute(function, i + 1, "noundef", 0);
    ir_expand_constants(&e, function);
    IR_EACH_INSTRUCTION (instruction, function) {
      drop_metadata(&e, instruction);
      if (LLVMIsACallInst(instruction) && !ir_skip(ir_callee_name(instruction), "llvm.nvvm.read.ptx.sreg."))
        drop_attributes(instruction, LLVMGetNumArgOperands(instruction));
      kfjit_drop_flags(&e, instruction);
    }
  }
  define_values(ir);
  return KF_OK;
}

kf_status kfjit_promote_stack(kfjit *jit, LLVMModuleRef ir) {
  KF_TRY(kfjit_run_passes(jit, ir, "function(sroa)"));
  define_values(ir);
  return KF_OK;
}

static bool is_on_stack(LLVMValueRef address, ir_map **seen) {
  if (ir_map_get(*seen, address)) return false;
  ir_map_put(seen, address, address);
  LLVMOpcode opcode = ir_opcode(address);
  if (opcode == LLVMGetElementPtr || opcode == LLVMPHI || opcode == LLVMSelect)
    for (int i = 0; i < LLVMGetNumOperands(address); i++)
      if (ir_kind(LLVMGetOperand(address, i)) == LLVMPointerTypeKind &&
          is_on_stack(LLVMGetOperand(address, i), seen))
        return true;
  return opcode == LLVMAlloca;
}

/* Whether a later pass could find it undefined: an element of an array that is indexed at run time for now,
 * or a conversion that has no PTX of its own. */
static bool may_turn_undefined(LLVMValueRef value) {
  LLVMOpcode opcode = ir_opcode(value);
  if (opcode == LLVMExtractElement || opcode == LLVMInsertElement)
    return !LLVMIsAConstantInt(LLVMGetOperand(value, LLVMGetNumOperands(value) - 1));
  if (opcode != LLVMLoad || ir_kind(value) == LLVMPointerTypeKind)
    return opcode == LLVMFPToSI || opcode == LLVMFPToUI;
  ir_map *seen = NULL;
  bool local = is_on_stack(LLVMGetOperand(value, 0), &seen);
  ir_map_free(&seen);
  return local;
}

kf_status kfjit_freeze_values(kfjit *jit, LLVMModuleRef ir) {
  KF_TRY(kfjit_promote_stack(jit, ir));
  ir_builder e = ir_builder_create(ir);
  IR_EACH_FUNCTION (function, ir) {
    IR_EACH_INSTRUCTION (value, function) {
      if (!may_turn_undefined(value)) continue;
      ir_after(&e, function, value);
      LLVMValueRef frozen = LLVMBuildFreeze(e.b, value, "");
      LLVMReplaceAllUsesWith(value, frozen);
      LLVMSetOperand(frozen, 0, value);
    }
  }
  return KF_OK;
}

/* As in the code that nvcc makes, a selector that no case names takes one of them. */
static void take_last_case(LLVMValueRef choice) {
  LLVMBasicBlockRef from = LLVMGetInstructionParent(choice),
                    to = LLVMGetSuccessor(choice, LLVMGetNumSuccessors(choice) - 1);
  for (LLVMValueRef phi = LLVMGetFirstInstruction(to); LLVMIsAPHINode(phi); phi = LLVMGetNextInstruction(phi))
    LLVMAddIncoming(phi, (LLVMValueRef[]){ir_incoming_value(phi, from)}, &from, 1);
  LLVMSetSuccessor(choice, 0, to);
}

static bool follows_failure(LLVMValueRef instruction) {
  while (instruction && !ir_name_in(ir_callee_name(instruction), "llvm.trap llvm.nvvm.exit __assertfail") &&
         !ir_called_asm(instruction))
    instruction = LLVMGetPreviousInstruction(instruction);
  return instruction;
}

/* simplifycfg has removed the branches to `unreachable` by now, the same for fused and unfused code. */
kf_status kfjit_end_unreachable(kfjit *jit, LLVMModuleRef ir) {
  (void)jit;
  ir_builder e = ir_builder_create(ir);
  IR_EACH_FUNCTION (function, ir) {
    IR_EACH_INSTRUCTION (end, function)
      if (LLVMIsASwitchInst(end) &&
          LLVMIsAUnreachableInst(LLVMGetFirstInstruction(LLVMGetSwitchDefaultDest(end))))
        take_last_case(end);
    LLVMTypeRef result = LLVMGetReturnType(LLVMGlobalGetValueType(function));
    IR_EACH_INSTRUCTION (end, function) {
      if (!LLVMIsAUnreachableInst(end) || follows_failure(end)) continue;
      ir_before(&e, end);
      ir_replace(end, LLVMBuildRet(e.b, result == e.none ? NULL : LLVMConstNull(result)));
    }
  }
  return KF_OK;
}

void kfjit_define_undefined(LLVMModuleRef ir) {
  IR_EACH_FUNCTION (function, ir) allow_null(function);
  kfjit_guard_divisions(ir);
}
