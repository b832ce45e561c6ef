#include "frontend/ir.h"

#include <llvm-c/DebugInfo.h>
#include <stdio.h>
#include <string.h>

enum { MAX_ARGUMENTS = 8 };

static void dispose_builder(void *builder) { LLVMDisposeBuilder(builder); }

LLVMBuilderRef ir_new_builder(LLVMContextRef llvm) {
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(llvm);
  scope_defer(builder, dispose_builder);
  return builder;
}

ir_builder ir_builder_create(LLVMModuleRef ir) {
  LLVMContextRef llvm = LLVMGetModuleContext(ir);
  return (ir_builder){.ir = ir,
                      .llvm = llvm,
                      .layout = LLVMGetModuleDataLayout(ir),
                      .b = ir_new_builder(llvm),
                      .none = LLVMVoidTypeInContext(llvm),
                      .i1 = LLVMInt1TypeInContext(llvm),
                      .i8 = LLVMInt8TypeInContext(llvm),
                      .i16 = LLVMInt16TypeInContext(llvm),
                      .i32 = LLVMInt32TypeInContext(llvm),
                      .i64 = LLVMInt64TypeInContext(llvm),
                      .f32 = LLVMFloatTypeInContext(llvm),
                      .f64 = LLVMDoubleTypeInContext(llvm),
                      .ptr = LLVMPointerTypeInContext(llvm, IR_GENERIC)};
}

static LLVMValueRef first_from(LLVMBasicBlockRef block) {
  while (block && !LLVMGetFirstInstruction(block)) block = LLVMGetNextBasicBlock(block);
  return block ? LLVMGetFirstInstruction(block) : NULL;
}

LLVMValueRef ir_first(LLVMValueRef function) { return first_from(LLVMGetFirstBasicBlock(function)); }

LLVMValueRef ir_next(LLVMValueRef instruction) {
  LLVMValueRef next = LLVMGetNextInstruction(instruction);
  return next ? next : first_from(LLVMGetNextBasicBlock(LLVMGetInstructionParent(instruction)));
}

LLVMValueRef ir_function_of(LLVMValueRef instruction) {
  return LLVMGetBasicBlockParent(LLVMGetInstructionParent(instruction));
}

const char *ir_name(LLVMValueRef value) {
  size_t length;
  const char *name = LLVMGetValueName2(value, &length);
  return length ? name : "";
}

LLVMOpcode ir_opcode(LLVMValueRef value) { return LLVMGetInstructionOpcode(value); }

const char *ir_callee_name(LLVMValueRef value) {
  if (!LLVMIsACallInst(value) || !LLVMIsAFunction(LLVMGetCalledValue(value))) return "";
  return ir_name(LLVMGetCalledValue(value));
}

LLVMValueRef ir_called_asm(LLVMValueRef value) {
  return LLVMIsACallInst(value) ? LLVMIsAInlineAsm(LLVMGetCalledValue(value)) : NULL;
}

const char *ir_skip(const char *text, const char *prefix) {
  size_t length = strlen(prefix);
  return strncmp(text, prefix, length) ? NULL : text + length;
}

bool ir_name_in(const char *name, const char *list) {
  while (*list) {
    size_t length = strcspn(list, " ");
    if (!strncmp(name, list, length) && (!name[length] || name[length] == '.')) return true;
    list += length + (list[length] == ' ');
  }
  return false;
}

bool ir_is_kernel(LLVMValueRef function) {
  return LLVMGetFunctionCallConv(function) == LLVMPTXKernelCallConv && !LLVMIsDeclaration(function);
}

LLVMTypeKind ir_kind(LLVMValueRef value) { return LLVMGetTypeKind(LLVMTypeOf(value)); }

unsigned ir_space(LLVMValueRef pointer) { return LLVMGetPointerAddressSpace(LLVMTypeOf(pointer)); }

int ir_address_operand(LLVMValueRef instruction) {
  switch (ir_opcode(instruction)) {
  case LLVMLoad:
  case LLVMAtomicRMW:
  case LLVMAtomicCmpXchg: return 0;
  case LLVMStore: return 1;
  default: return -1;
  }
}

LLVMValueRef ir_incoming_value(LLVMValueRef phi, LLVMBasicBlockRef from) {
  unsigned edge = 0;
  while (LLVMGetIncomingBlock(phi, edge) != from) edge++;
  return LLVMGetIncomingValue(phi, edge);
}

LLVMTypeRef ir_byval_type(LLVMValueRef function, unsigned parameter) {
  LLVMAttributeRef byval = LLVMGetEnumAttributeAtIndex(function, parameter + 1, ir_attribute_kind("byval"));
  return byval ? LLVMGetTypeAttributeValue(byval) : NULL;
}

unsigned ir_global_alignment(LLVMValueRef global) {
  return LLVMPreferredAlignmentOfGlobal(LLVMGetModuleDataLayout(LLVMGetGlobalParent(global)), global);
}

bool ir_is_dynamic_shared(LLVMValueRef global) {
  return ir_space(global) == IR_SHARED && LLVMIsDeclaration(global);
}

const char *ir_string_attribute(LLVMValueRef holder, const char *key) {
  LLVMAttributeRef attribute =
      (LLVMIsAFunction(holder) ? LLVMGetStringAttributeAtIndex : LLVMGetCallSiteStringAttribute)(
          holder, LLVMAttributeFunctionIndex, key, strlen(key));
  unsigned length;
  return attribute ? LLVMGetStringAttributeValue(attribute, &length) : NULL;
}

void ir_before(ir_builder *e, LLVMValueRef instruction) { LLVMPositionBuilderBefore(e->b, instruction); }

void ir_after(ir_builder *e, LLVMValueRef function, LLVMValueRef value) {
  LLVMValueRef next = LLVMIsAInstruction(value) ? LLVMGetNextInstruction(value) : ir_first(function);
  while (LLVMIsAPHINode(next)) next = LLVMGetNextInstruction(next);
  ir_before(e, next);
}

void ir_replace(LLVMValueRef instruction, LLVMValueRef value) {
  if (LLVMGetFirstUse(instruction)) LLVMReplaceAllUsesWith(instruction, value);
  LLVMInstructionEraseFromParent(instruction);
}

bool ir_touches_no_memory(LLVMValueRef function) {
  LLVMAttributeRef memory =
      LLVMGetEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, ir_attribute_kind("memory"));
  return memory && LLVMGetEnumAttributeValue(memory) == 0;
}

bool ir_is_speculatable(LLVMValueRef function) {
  return ir_touches_no_memory(function) &&
         LLVMGetEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, ir_attribute_kind("speculatable"));
}

static unsigned invariant_kind(LLVMValueRef load) {
  static const char kind[] = "invariant.load";
  return LLVMGetMDKindIDInContext(LLVMGetValueContext(load), kind, sizeof kind - 1);
}

bool ir_is_invariant(LLVMValueRef instruction) {
  return LLVMIsALoadInst(instruction) && LLVMGetMetadata(instruction, invariant_kind(instruction));
}

void ir_set_invariant(LLVMValueRef load, bool invariant) {
  LLVMContextRef llvm = LLVMGetValueContext(load);
  LLVMSetMetadata(load, invariant_kind(load),
                  invariant ? LLVMMetadataAsValue(llvm, LLVMMDNodeInContext2(llvm, NULL, 0)) : NULL);
}

void ir_set_unroll_count(LLVMValueRef latch, unsigned count) {
  static const char loop[] = "llvm.loop", key[] = "llvm.loop.unroll.count";
  LLVMContextRef llvm = LLVMGetValueContext(latch);
  LLVMMetadataRef hint[] = {LLVMMDStringInContext2(llvm, key, strlen(key)),
                            LLVMValueAsMetadata(ir_int(LLVMInt32TypeInContext(llvm), count))};
  /* A loop's hints start with a reference to themselves. */
  LLVMMetadataRef hints[] = {LLVMTemporaryMDNode(llvm, NULL, 0), LLVMMDNodeInContext2(llvm, hint, 2)};
  LLVMMetadataRef node = LLVMMDNodeInContext2(llvm, hints, 2);
  LLVMMetadataReplaceAllUsesWith(hints[0], node);
  LLVMSetMetadata(latch, LLVMGetMDKindIDInContext(llvm, loop, strlen(loop)), LLVMMetadataAsValue(llvm, node));
}

unsigned ir_attribute_kind(const char *name) { return LLVMGetEnumAttributeKindForName(name, strlen(name)); }

static void attach(LLVMValueRef holder, LLVMAttributeIndex index, LLVMAttributeRef attribute) {
  (LLVMIsAFunction(holder) ? LLVMAddAttributeAtIndex : LLVMAddCallSiteAttribute)(holder, index, attribute);
}

void ir_add_attribute(LLVMValueRef holder, LLVMAttributeIndex index, const char *name, uint64_t value) {
  attach(holder, index, LLVMCreateEnumAttribute(LLVMGetValueContext(holder), ir_attribute_kind(name), value));
}

void ir_mark_pure(LLVMValueRef holder) {
  ir_add_attribute(holder, LLVMAttributeFunctionIndex, "memory", 0);
  ir_add_attribute(holder, LLVMAttributeFunctionIndex, "nounwind", 0);
  ir_add_attribute(holder, LLVMAttributeFunctionIndex, "willreturn", 0);
}

attribute_list ir_attributes(LLVMValueRef holder, LLVMAttributeIndex index) {
  bool function = LLVMIsAFunction(holder);
  unsigned count = (function ? LLVMGetAttributeCountAtIndex : LLVMGetCallSiteAttributeCount)(holder, index);
  attribute_list attributes = {.at = NEW(LLVMAttributeRef, count), .count = (int)count};
  (function ? LLVMGetAttributesAtIndex : LLVMGetCallSiteAttributes)(holder, index, attributes.at);
  return attributes;
}

void ir_copy_attributes(LLVMValueRef from, LLVMValueRef to, LLVMAttributeIndex index) {
  attribute_list attributes = ir_attributes(from, index);
  for (int i = 0; i < attributes.count; i++) attach(to, index, attributes.at[i]);
}

void ir_add_string_attribute(LLVMValueRef holder, const char *key, const char *value) {
  attach(holder, LLVMAttributeFunctionIndex,
         LLVMCreateStringAttribute(LLVMGetValueContext(holder), key, strlen(key), value, strlen(value)));
}

LLVMValueRef ir_byte_offset(ir_builder *e, LLVMValueRef pointer, uint64_t offset) {
  return offset ? LLVMBuildGEP2(e->b, e->i8, pointer, IR_VALUES(ir_int(e->i64, offset)), "") : pointer;
}

LLVMValueRef ir_load(ir_builder *e, LLVMTypeRef type, LLVMValueRef pointer, unsigned alignment) {
  LLVMValueRef load = LLVMBuildLoad2(e->b, type, pointer, "");
  LLVMSetAlignment(load, alignment);
  return load;
}

LLVMValueRef ir_store(ir_builder *e, LLVMValueRef value, LLVMValueRef pointer, unsigned alignment) {
  LLVMValueRef store = LLVMBuildStore(e->b, value, pointer);
  LLVMSetAlignment(store, alignment);
  return store;
}

static LLVMTypeRef implied_type(LLVMTypeRef result, LLVMValueRef *arguments, size_t count) {
  type_list types = {0};
  for (size_t i = 0; i < count; i++) PUSH(types, LLVMTypeOf(arguments[i]));
  LLVMTypeRef type = LLVMFunctionType(result, types.at, count, false);
  return type;
}

LLVMValueRef ir_call(ir_builder *e, LLVMValueRef callee, LLVMTypeRef result, LLVMValueRef *arguments,
                     size_t count) {
  return LLVMBuildCall2(e->b, implied_type(result, arguments, count), callee, arguments, count, "");
}

LLVMValueRef ir_call_named(ir_builder *e, const char *name, LLVMTypeRef result, LLVMValueRef *arguments,
                           size_t count) {
  LLVMValueRef callee = LLVMGetNamedFunction(e->ir, name);
  if (!callee) callee = LLVMAddFunction(e->ir, name, implied_type(result, arguments, count));
  return ir_call(e, callee, result, arguments, count);
}

LLVMValueRef ir_call_overloaded(ir_builder *e, const char *name, LLVMValueRef *arguments, size_t count) {
  LLVMTypeRef type = LLVMTypeOf(arguments[0]);
  LLVMValueRef callee =
      LLVMGetIntrinsicDeclaration(e->ir, LLVMLookupIntrinsicID(name, strlen(name)), &type, 1);
  return ir_call(e, callee, type, arguments, count);
}

/* Operands of inline PTX are f32, f64 or integers; other types travel as their bits. */
static LLVMTypeRef register_type(ir_builder *e, LLVMTypeRef type) {
  if (type == e->f32 || type == e->f64) return type;
  return LLVMIntTypeInContext(e->llvm, LLVMSizeOfTypeInBits(e->layout, type));
}

static int constraint(ir_builder *e, LLVMTypeRef type) {
  if (type == e->f32 || type == e->f64) return type == e->f32 ? 'f' : 'd';
  return type == e->i1 ? 'b' : type == e->i16 ? 'h' : type == e->i32 ? 'r' : 'l';
}

LLVMValueRef ir_call_ptx(ir_builder *e, const char *text, LLVMTypeRef result, LLVMValueRef *arguments,
                         size_t count) {
  LLVMTypeRef output = register_type(e, result);
  LLVMValueRef inputs[MAX_ARGUMENTS];
  char constraints[3 + 2 * MAX_ARGUMENTS] = {'=', (char)constraint(e, output)}, instruction[160];
  for (size_t i = 0; i < count; i++) {
    inputs[i] = LLVMBuildBitCast(e->b, arguments[i], register_type(e, LLVMTypeOf(arguments[i])), "");
    constraints[2 + 2 * i] = ',';
    constraints[3 + 2 * i] = (char)constraint(e, LLVMTypeOf(inputs[i]));
  }
  if (!strchr(text, '$')) {
    snprintf(instruction, sizeof instruction, "%s $0%.*s;", text, 4 * (int)count, ", $1, $2, $3, $4, $5, $6");
    text = instruction;
  }
  LLVMValueRef code = LLVMGetInlineAsm(implied_type(output, inputs, count), text, strlen(text), constraints,
                                       strlen(constraints), false, false, LLVMInlineAsmDialectATT, false);
  LLVMValueRef call = ir_call(e, code, output, inputs, count);
  ir_mark_pure(call);
  return LLVMBuildBitCast(e->b, call, result, "");
}

void ir_move_body(ir_builder *e, LLVMValueRef from, LLVMValueRef to) {
  for (LLVMBasicBlockRef block; (block = LLVMGetFirstBasicBlock(from));) {
    LLVMRemoveBasicBlockFromParent(block);
    LLVMAppendExistingBasicBlock(to, block);
  }
  ir_before(e, ir_first(to));
}

LLVMBasicBlockRef ir_split_before(ir_builder *e, LLVMValueRef first) {
  LLVMBasicBlockRef tail = LLVMGetInstructionParent(first),
                    head = LLVMInsertBasicBlockInContext(e->llvm, tail, "");
  LLVMValueRef label = LLVMBasicBlockAsValue(tail);
  for (LLVMUseRef use; (use = LLVMGetFirstUse(label));) {
    LLVMValueRef branch = LLVMGetUser(use);
    for (unsigned i = 0; i < LLVMGetNumSuccessors(branch); i++)
      if (LLVMGetSuccessor(branch, i) == tail) LLVMSetSuccessor(branch, i, head);
  }
  LLVMPositionBuilderAtEnd(e->b, head);
  for (LLVMValueRef moved; (moved = LLVMGetFirstInstruction(tail)) != first;) {
    LLVMInstructionRemoveFromParent(moved);
    LLVMInsertIntoBuilder(e->b, moved);
  }
  return tail;
}

bool ir_names_global(LLVMValueRef constant) {
  if (LLVMIsAGlobalValue(constant)) return true;
  if (!LLVMIsAConstant(constant)) return false;
  for (int i = 0; i < LLVMGetNumOperands(constant); i++)
    if (ir_names_global(LLVMGetOperand(constant, i))) return true;
  return false;
}

static LLVMValueRef expand(ir_builder *e, ir_map **done, LLVMValueRef constant) {
  if (LLVMIsAGlobalValue(constant) || !ir_names_global(constant)) return constant;
  LLVMValueRef result = ir_map_get(*done, constant);
  if (result) return result;
  /* The builder would fold constant operands straight back, so it is given stand-ins. */
  value_list operands = {0}, stand_ins = {0};
  for (int i = 0; i < LLVMGetNumOperands(constant); i++) {
    LLVMValueRef operand = LLVMGetOperand(constant, i);
    if (ir_names_global(operand)) {
      operand = LLVMBuildFreeze(e->b, expand(e, done, operand), "");
      PUSH(stand_ins, operand);
    }
    PUSH(operands, operand);
  }
  LLVMTypeRef type = LLVMTypeOf(constant);
  LLVMOpcode opcode = LLVMIsAConstantExpr(constant) ? LLVMGetConstOpcode(constant) : LLVMInsertValue;
  if (opcode == LLVMInsertValue) {
    result = LLVMGetPoison(type);
    for (int i = 0; i < operands.count; i++)
      result = LLVMIsAConstantVector(constant)
                   ? LLVMBuildInsertElement(e->b, result, operands.at[i], ir_int(e->i32, i), "")
                   : LLVMBuildInsertValue(e->b, result, operands.at[i], i, "");
  } else if (opcode == LLVMGetElementPtr) {
    result =
        LLVMBuildGEPWithNoWrapFlags(e->b, LLVMGetGEPSourceElementType(constant), operands.at[0],
                                    operands.at + 1, operands.count - 1, "", LLVMGEPGetNoWrapFlags(constant));
  } else if (operands.count == 1) {
    result = LLVMBuildCast(e->b, opcode, operands.at[0], type, "");
  } else if (opcode == LLVMAdd || opcode == LLVMSub || opcode == LLVMXor) {
    result = LLVMBuildBinOp(e->b, opcode, operands.at[0], operands.at[1], "");
  } else {
    result = constant;
  }
  for (int i = 0; i < stand_ins.count; i++) ir_replace(stand_ins.at[i], LLVMGetOperand(stand_ins.at[i], 0));
  ir_map_put(done, constant, result);
  return result;
}

void ir_expand_constants(ir_builder *e, LLVMValueRef function) {
  if (LLVMIsDeclaration(function)) return;
  ir_map *done = NULL;
  ir_before(e, ir_first(function));
  IR_EACH_INSTRUCTION (instruction, function) {
    for (int i = 0; i < LLVMGetNumOperands(instruction); i++) {
      LLVMValueRef operand = LLVMGetOperand(instruction, i), expanded = expand(e, &done, operand);
      if (expanded != operand) LLVMSetOperand(instruction, i, expanded);
    }
  }
  ir_map_free(&done);
}
