/* Scopes, labels, guards and control flow. */
#include "frontend/contraction/contraction.h"
#include <string.h>

void ptx_build_unknown(ir_builder *e, const char *instruction) {
  LLVMValueRef code = LLVMGetInlineAsm(LLVMFunctionType(e->none, NULL, 0, false), "", 0, "", 0, true, false,
                                       LLVMInlineAsmDialectATT, false);
  ir_add_string_attribute(ir_call(e, code, e->none, NULL, 0), KFJIT_UNKNOWN_PTX, instruction);
}

const char *ptx_find_unknown(LLVMValueRef function) {
  IR_EACH_INSTRUCTION (call, function) {
    const char *unknown = ir_called_asm(call) ? ir_string_attribute(call, KFJIT_UNKNOWN_PTX) : NULL;
    if (unknown) return unknown;
  }
  return NULL;
}

static LLVMBasicBlockRef new_block(ptx_reader *r) {
  return LLVMAppendBasicBlockInContext(r->e.llvm, r->function, "");
}

/* Falls through to `block`, which takes its place in the order of the text. */
static void continue_in(ptx_reader *r, LLVMBasicBlockRef block) {
  LLVMBasicBlockRef current = LLVMGetInsertBlock(r->e.b);
  if (!LLVMGetBasicBlockTerminator(current)) LLVMBuildBr(r->e.b, block);
  LLVMMoveBasicBlockAfter(block, current);
  LLVMPositionBuilderAtEnd(r->e.b, block);
}

static LLVMBasicBlockRef block_named(ptx_reader *r, const ptx_token *name) {
  ptx_symbol *label = ptx_find(r, name);
  if (!label || label->kind != PTX_LABEL) ptx_unknown(r);
  return LLVMValueAsBasicBlock(label->value);
}

static void lift_branch(ptx_reader *r, int which) {
  (void)which;
  ptx_take(r, "uni");
  ptx_need_operands(r, 1);
  LLVMBuildBr(r->e.b, block_named(r, ptx_atom_of(r, 0, 0).token));
}

static void lift_indexed_branch(ptx_reader *r, int which) {
  (void)which;
  ptx_take(r, "uni");
  ptx_need_operands(r, 2);
  const ptx_symbol *list = ptx_find(r, ptx_atom_of(r, 1, 0).token);
  if (!ptx_take(r, "idx") || !list || !list->targets) ptx_unknown(r);
  const ptx_token *last = list->targets;
  while (last->kind == PTX_NAME && last[1].kind == ',') last += 2;
  if (last->kind != PTX_NAME || last[1].kind != ';') ptx_unknown(r);
  LLVMValueRef index = ptx_read(r, 0, PTX_U32),
               choice = LLVMBuildSwitch(r->e.b, index, block_named(r, last), 0);
  for (const ptx_token *name = list->targets; name < last; name += 2)
    LLVMAddCase(choice, ir_int(r->e.i32, (name - list->targets) / 2), block_named(r, name));
}

static void lift_return(ptx_reader *r, int exits) {
  ptx_take(r, "uni");
  if (r->is_inline || (exits && !ir_is_kernel(r->function))) ptx_unknown(r);
  LLVMBuildRetVoid(r->e.b);
}

static void lift_trap(ptx_reader *r, int which) {
  (void)which;
  ir_call_named(&r->e, "llvm.trap", r->e.none, NULL, 0);
}

/* The functions that the driver provides. `types` spells the result and the arguments. */
static void call_driver(ptx_reader *r, const ptx_token *name, LLVMValueRef *slots, int count,
                        bool has_result) {
  static const struct {
    const char *name, *types;
  } functions[] = {{"vprintf", "ipp"}, {"malloc", "pl"}, {"free", "-p"}, {"__assertfail", "-ppipl"}};
  ir_builder *e = &r->e;
  for (size_t i = 0; i < KF_COUNT(functions); i++) {
    const char *types = functions[i].types + !has_result;
    if (ptx_which(name, functions[i].name) || (int)strlen(types) != count || *types == '-') continue;
    LLVMTypeRef result = e->none;
    LLVMValueRef arguments[5];
    for (int k = -!has_result; k < count; k++) {
      LLVMTypeRef type = types[k] == 'p'   ? e->ptr
                         : types[k] == 'i' ? e->i32
                         : types[k] == 'l' ? e->i64
                                           : e->none;
      if (k < has_result)
        result = type;
      else
        arguments[k - has_result] = ir_load(e, type, slots[k], 1);
    }
    LLVMValueRef value = ir_call_named(e, functions[i].name, result, arguments, count - has_result);
    if (has_result) ir_store(e, value, slots[0], 1);
    return;
  }
  ptx_reject(r, "call of %.*s", name->length, name->text);
}

/* A lifted function takes the address of each of its results and arguments. */
static void lift_call(ptx_reader *r, int which) {
  (void)which;
  enum { MAX_SLOTS = 256 };
  const ptx_instruction *in = &r->instruction;
  ptx_take(r, "uni");
  bool has_result = in->operands[0].shape == '(';
  const ptx_token *name = ptx_atom_of(r, has_result, 0).token;
  ptx_symbol *callee = ptx_find(r, name);
  if (!callee || callee->kind != PTX_FUNCTION) ptx_reject(r, "call through %.*s", name->length, name->text);
  LLVMValueRef slots[MAX_SLOTS];
  int count = 0;
  for (int i = 0; i < in->atoms.count; i++) {
    if (in->atoms.at[i].token == name) continue;
    ptx_symbol *slot = ptx_find(r, in->atoms.at[i].token);
    if (!slot || slot->kind != PTX_MEMORY || ir_space(slot->value) || count == MAX_SLOTS) ptx_unknown(r);
    slots[count++] = slot->value;
  }
  if (!callee->value)
    call_driver(r, name, slots, count, has_result);
  else if ((int)LLVMCountParams(callee->value) == count)
    ir_call(&r->e, callee->value, r->e.none, slots, count);
  else
    ptx_unknown(r);
}

const ptx_handler ptx_control_handlers[] = {{"bra", lift_branch},      {"brx", lift_indexed_branch},
                                            {"ret exit", lift_return}, {"trap", lift_trap},
                                            {"call", lift_call},       {0}};

static void dispatch(ptx_reader *r) {
  static const ptx_handler *const tables[] = {ptx_float_handlers, ptx_move_handlers,   ptx_integer_handlers,
                                              ptx_bit_handlers,   ptx_memory_handlers, ptx_warp_handlers,
                                              ptx_video_handlers, ptx_control_handlers};
  const ptx_instruction *in = &r->instruction;
  for (size_t i = !ptx_is_float(in->types[0]) && !ptx_is_float(in->types[1]); i < KF_COUNT(tables); i++) {
    for (const ptx_handler *handler = tables[i]; handler->names; handler++) {
      int which = ptx_which(in->name, handler->names);
      if (which < 0) continue;
      handler->lift(r, which);
      if (in->taken + 1 != 1U << in->modifier_count) ptx_unknown(r);
      return;
    }
  }
  ptx_unknown(r);
}

static void lift_instruction(ptx_reader *r, LLVMBasicBlockRef *rest) {
  ptx_atom guard = {0};
  if (ptx_accept(r, '@')) guard.negated = ptx_accept(r, '!'), guard.token = ptx_expect(r, PTX_NAME);
  ptx_parse_instruction(r);
  LLVMValueRef branch = NULL;
  if (guard.token) {
    LLVMValueRef condition = ptx_read_atom(r, guard, PTX_PREDICATE);
    LLVMBasicBlockRef guarded = new_block(r);
    branch = LLVMBuildCondBr(r->e.b, condition, guarded, *rest = new_block(r));
    continue_in(r, guarded);
  }
  dispatch(r);
  if (r->contracts) contraction_mark_instruction(r, branch);
}

static void lift_statement(ptx_reader *r, void *rest) {
  if (ptx_accept(r, '{')) {
    ptx_open_scope(r);
    ptx_lift_statements(r);
    ptx_close_scope(r);
    ptx_expect(r, '}');
  } else if (r->at->kind == PTX_NAME && r->at[1].kind == ':') {
    ptx_symbol *label = ptx_find(r, r->at);
    if (!label || label->kind != PTX_LABEL || label->size++)
      ptx_reject(r, "label %.*s", r->at->length, r->at->text);
    continue_in(r, LLVMValueAsBasicBlock(label->value));
    r->at += 2;
    if (ptx_accept_directive(r, "branchtargets")) label->targets = r->at, ptx_skip_statement(r);
  } else if (ptx_accept_directive(r, "pragma")) {
    if (r->contracts && ptx_which(r->at, "\"nounroll\"") == 0) contraction_mark_rolled_loop(r);
    ptx_skip_statement(r);
  } else if (r->at->kind == PTX_DOTTED) {
    ptx_declare(r, ptx_accept_directive(r, "extern"));
  } else if (!ptx_accept(r, ';')) {
    lift_instruction(r, rest);
  }
}

/* A branch may come before its label. */
static void define_labels(ptx_reader *r) {
  int depth = 0;
  for (const ptx_token *token = r->at; token->kind != PTX_END && depth >= 0; token++) {
    depth += (token->kind == '{') - (token->kind == '}');
    if (!depth && token->kind == PTX_NAME && token[1].kind == ':')
      ptx_define(r, token->text, token->length,
                 (ptx_symbol){.kind = PTX_LABEL, .value = LLVMBasicBlockAsValue(new_block(r))});
  }
}

void ptx_lift_statements(ptx_reader *r) {
  define_labels(r);
  while (r->at->kind != '}' && r->at->kind != PTX_END) {
    const ptx_token *start = r->at;
    LLVMBasicBlockRef rest = NULL; /* after a guarded instruction */
    if (!ptx_try(r, lift_statement, (void *)&rest)) {
      LLVMValueRef branch = LLVMGetBasicBlockTerminator(LLVMGetInsertBlock(r->e.b));
      if (branch) LLVMInstructionEraseFromParent(branch);
      ptx_build_unknown(&r->e, r->reason);
      r->at = start;
      ptx_skip_statement(r);
    }
    if (rest || LLVMGetBasicBlockTerminator(LLVMGetInsertBlock(r->e.b)))
      continue_in(r, rest ? rest : new_block(r));
  }
}

void ptx_finish_function(ptx_reader *r, LLVMValueRef result) {
  LLVMBuildRet(r->e.b, result);
  /* Labels that were skipped with a rejected statement. */
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(r->function); block;
       block = LLVMGetNextBasicBlock(block)) {
    if (LLVMGetBasicBlockTerminator(block)) continue;
    LLVMPositionBuilderAtEnd(r->e.b, block);
    ptx_build_unknown(&r->e, r->reason);
    LLVMBuildUnreachable(r->e.b);
  }
  r->function = r->carry = NULL;
}
