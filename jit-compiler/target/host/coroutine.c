/* Turns a kernel that waits into one of LLVM's coroutines. The plugin owns the frames and never destroys
 * one, and a thread has ended when it returns without having asked to wait. */
#include "target/host/host.h"

static LLVMValueRef resumer(ir_builder *e) {
  LLVMValueRef resume = LLVMGetNamedFunction(e->ir, "kfuse.resume");
  if (resume) return resume;
  resume = LLVMAddFunction(e->ir, "kfuse.resume", LLVMFunctionType(e->none, &e->ptr, 1, false));
  LLVMSetLinkage(resume, LLVMInternalLinkage);
  LLVMPositionBuilderAtEnd(e->b, LLVMAppendBasicBlockInContext(e->llvm, resume, ""));
  ir_call_named(e, "llvm.coro.resume", e->none, IR_VALUES(LLVMGetParam(resume, 0)));
  LLVMBuildRetVoid(e->b);
  return resume;
}

static bool is_used_in_another_block(LLVMValueRef value) {
  IR_EACH_USE (use, value)
    if (LLVMGetInstructionParent(LLVMGetUser(use)) != LLVMGetInstructionParent(value)) return true;
  return false;
}

/* After a wait, LLVM recomputes arithmetic rather than keep it in the frame: its whole history, again for
 * each use. That can make a tile a hundred times as large. It does not look through a freeze. */
static void keep_values_in_frame(ir_builder *e, LLVMValueRef function) {
  IR_EACH_INSTRUCTION (value, function) {
    if (!(LLVMIsABinaryOperator(value) || LLVMIsASelectInst(value) || LLVMIsACmpInst(value)) ||
        !is_used_in_another_block(value))
      continue;
    ir_after(e, function, value);
    LLVMValueRef kept = LLVMBuildFreeze(e->b, value, "");
    LLVMReplaceAllUsesWith(value, kept);
    LLVMSetOperand(kept, 0, value);
  }
}

LLVMValueRef host_make_coroutine(host_function *f) {
  ir_builder *e = f->e;
  LLVMTypeRef token = LLVMTokenTypeInContext(e->llvm);
  LLVMValueRef null = LLVMConstNull(e->ptr), no_token = LLVMConstNull(token), no = ir_int(e->i1, 0);
  ir_add_attribute(f->function, LLVMAttributeFunctionIndex, "presplitcoroutine", 0);
  ir_before(e, ir_first(f->function));
  LLVMValueRef id = ir_call_named(e, "llvm.coro.id", token,
                                  IR_VALUES(ir_int(e->i32, KFHOST_FRAME_ALIGNMENT), null, null, null));
  LLVMValueRef size = ir_call_named(e, "llvm.coro.size.i64", e->i64, NULL, 0);
  LLVMValueRef memory = ir_call_named(e, "kfhost_frame", e->ptr, &size, 1);
  LLVMValueRef frame = ir_call_named(e, "llvm.coro.begin", e->ptr, IR_VALUES(id, memory));

  LLVMBasicBlockRef leave = LLVMAppendBasicBlockInContext(e->llvm, f->function, "");
  IR_EACH_INSTRUCTION (instruction, f->function) {
    if (!LLVMIsAReturnInst(instruction)) continue;
    ir_before(e, instruction);
    ir_replace(instruction, LLVMBuildBr(e->b, leave));
  }
  LLVMPositionBuilderAtEnd(e->b, leave);
  ir_call_named(e, "llvm.coro.end", e->none, IR_VALUES(frame, no, no_token));
  LLVMBuildRetVoid(e->b);

  for (int i = 0; i < f->waits.count; i++) {
    LLVMBasicBlockRef rest = ir_split_before(e, LLVMGetNextInstruction(f->waits.at[i]));
    LLVMValueRef outcome = ir_call_named(e, "llvm.coro.suspend", e->i8, IR_VALUES(no_token, no));
    LLVMAddCase(LLVMBuildSwitch(e->b, outcome, leave, 1), ir_int(e->i8, 0), rest);
  }
  keep_values_in_frame(e, f->function);
  return resumer(e);
}
