/* Reads a whole PTX module. A kernel with something that cannot be lifted keeps its interface, starts with a
 * call that says why, and runs on a GPU from its own text. */
#include "frontend/ptx/reader.h"
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FUNCTION_PREFIX "kfuse_lifted_"

typedef struct item {
  const ptx_token *first, *end;
  LLVMValueRef kernel; /* or NULL for what the kernels that stay as text may need */
} item;

typedef struct module_reader {
  ptx_reader r;
  item *items;                 /* an array */
  ptx_declaration *parameters; /* an array: of the function at hand, results first */
  const ptx_token *target;
  char obstacle[sizeof((ptx_reader *)0)->reason]; /* to lifting any kernel */
} module_reader;

static void skip_braces(ptx_reader *r) {
  ptx_expect(r, '{');
  while (r->at->kind != '}' && r->at->kind != PTX_END) ptx_skip_statement(r);
  ptx_expect(r, '}');
}

static void parse_parameters(module_reader *m) {
  ptx_reader *r = &m->r;
  if (!ptx_accept(r, '(') || ptx_accept(r, ')')) return;
  do {
    ptx_declaration parameter = ptx_parse_declaration(r);
    arrput(m->parameters, parameter);
  } while (ptx_accept(r, ','));
  ptx_expect(r, ')');
}

static LLVMValueRef create_function(module_reader *m, const ptx_token *name, bool kernel) {
  ptx_reader *r = &m->r;
  LLVMTypeRef *types = NULL;
  for (const ptx_declaration *p = m->parameters; p < m->parameters + arrlen(m->parameters); p++)
    arrput(types, kernel && !p->is_array && !p->is_pointer ? ptx_llvm_type(r, p->type) : r->e.ptr);
  char symbol[64];
  snprintf(symbol, sizeof symbol, FUNCTION_PREFIX "%.*s", name->length, name->text);
  LLVMValueRef function =
      LLVMAddFunction(r->e.ir, symbol, LLVMFunctionType(r->e.none, types, arrlen(types), false));
  arrfree(types);
  ir_add_attribute(function, LLVMAttributeFunctionIndex, "convergent", 0);
  if (!kernel) {
    ir_add_attribute(function, LLVMAttributeFunctionIndex, "alwaysinline", 0);
    return function;
  }
  LLVMSetValueName2(function, name->text, name->length);
  LLVMSetFunctionCallConv(function, LLVMPTXKernelCallConv);
  for (int i = 0; i < arrlen(m->parameters); i++) {
    if (!m->parameters[i].is_array) continue;
    ptx_set_byval(function, i, LLVMArrayType2(r->e.i8, ptx_declared_size(&m->parameters[i])));
    ir_add_attribute(function, i + 1, "align", m->parameters[i].alignment);
  }
  return function;
}

static void bind_parameters(module_reader *m) {
  ptx_reader *r = &m->r;
  for (int i = 0; i < arrlen(m->parameters); i++) {
    const ptx_declaration *p = &m->parameters[i];
    LLVMValueRef address = LLVMGetParam(r->function, i);
    if (ir_is_kernel(r->function) && !p->is_array) {
      address = ptx_stack_slot(r, LLVMTypeOf(address), 8);
      LLVMBuildStore(r->e.b, LLVMGetParam(r->function, i), address);
    }
    if (ptx_which(p->space, "param")) ptx_build_unknown(&r->e, "call with registers for parameters");
    ptx_define(r, p->name->text, p->name->length, (ptx_symbol){.kind = PTX_MEMORY, .value = address});
  }
}

/* The directives between a function's parameters and its body. */
static void read_tuning(ptx_reader *r) {
  static const char *const attributes[] = {"nvvm.maxntid", "nvvm.reqntid", "nvvm.minctasm", "nvvm.maxnreg"};
  while (r->at->kind == PTX_DOTTED) {
    const ptx_token *directive = r->at++;
    char text[96] = "";
    for (int i = 0; r->at->kind == PTX_NUMBER && i < 3; i++, ptx_accept(r, ','))
      sprintf(strchr(text, 0), "%s%u", i ? "," : "", (unsigned)ptx_expect_count(r));
    int which = ptx_which(directive, "maxntid reqntid minnctapersm maxnreg noreturn pragma");
    if (ptx_which(directive, "pragma") == 0) ptx_skip_statement(r);
    if (!r->function || which >= (int)KF_COUNT(attributes)) continue;
    if (which >= 0 && *text && (which < 2 || !strchr(text, ','))) {
      ir_add_string_attribute(r->function, attributes[which], text);
    } else {
      snprintf(text, sizeof text, "%.*s", directive->length, directive->text);
      ptx_build_unknown(&r->e, text);
    }
  }
}

static LLVMValueRef read_function(module_reader *m, bool kernel, bool external) {
  ptx_reader *r = &m->r;
  arrsetlen(m->parameters, 0);
  if (!kernel) parse_parameters(m);
  const ptx_token *name = ptx_expect(r, PTX_NAME);
  parse_parameters(m);
  const ptx_token *tuning = r->at;
  read_tuning(r);
  ptx_symbol *symbol = ptx_find(r, name);
  if (kernel && ptx_accept(r, ';')) return NULL;
  if (!symbol)
    symbol = ptx_define(r, name->text, name->length,
                        (ptx_symbol){.kind = kernel ? PTX_KERNEL : PTX_FUNCTION,
                                     .value = external ? NULL : create_function(m, name, kernel)});
  if (ptx_accept(r, ';')) return NULL;
  if (symbol->kind != (kernel ? PTX_KERNEL : PTX_FUNCTION) || !symbol->value ||
      !LLVMIsDeclaration(symbol->value) || LLVMCountParams(symbol->value) != arrlenu(m->parameters))
    ptx_reject(r, "%.*s is defined twice, or not as it was declared", name->length, name->text);
  r->function = symbol->value;
  if (!kernel) LLVMSetLinkage(r->function, LLVMInternalLinkage);
  LLVMPositionBuilderAtEnd(r->e.b, LLVMAppendBasicBlockInContext(r->e.llvm, r->function, ""));
  r->at = tuning;
  read_tuning(r);
  ptx_expect(r, '{');
  ptx_open_scope(r);
  bind_parameters(m);
  ptx_lift_statements(r);
  ptx_expect(r, '}');
  ptx_close_scope(r);
  ptx_finish_function(r, NULL);
  return kernel ? symbol->value : NULL;
}

static void read_variable(ptx_reader *r, void *external) { ptx_declare(r, *(bool *)external); }

static void read_header(module_reader *m) {
  ptx_reader *r = &m->r;
  ptx_expect(r, PTX_DOTTED);
  ptx_expect(r, PTX_NUMBER);
  if (!ptx_accept_directive(r, "target")) ptx_reject(r, ".target must follow .version");
  m->target = ptx_expect(r, PTX_NAME);
  r->contracts = true;
  while (ptx_accept(r, ',')) r->contracts &= ptx_which(ptx_expect(r, PTX_NAME), "debug") < 0;
  if (!ptx_accept_directive(r, "address_size") || ptx_expect_count(r) != 64)
    ptx_reject(r, "kernels need .address_size 64");
}

static void read_items(ptx_reader *r, void *context) {
  module_reader *m = context;
  read_header(m);
  while (r->at->kind != PTX_END) {
    item current = {.first = r->at};
    bool external = ptx_accept_directive(r, "extern"), kernel = false, kept = true;
    ptx_accept_directive(r, "visible weak common");
    const ptx_token *start = r->at;
    if (ptx_accept_directive(r, "section")) {
      while (ptx_accept(r, PTX_DOTTED)) {
      }
      skip_braces(r), kept = false;
    } else if ((kernel = ptx_accept_directive(r, "entry")) || ptx_accept_directive(r, "func")) {
      current.kernel = read_function(m, kernel, external);
      kept = !kernel || current.kernel;
    } else if (ptx_accept_directive(r, "pragma")) {
      ptx_skip_statement(r);
    } else if (r->at->kind != PTX_DOTTED) {
      ptx_expect(r, PTX_DOTTED);
    } else if (ptx_try(r, read_variable, &external)) {
      kept = ptx_which(start, "shared") == 0;
    } else {
      if (!*m->obstacle) memcpy(m->obstacle, r->reason, sizeof m->obstacle);
      r->at = start;
      ptx_skip_statement(r);
    }
    current.end = r->at;
    if (kept) arrput(m->items, current);
  }
}

static const char *find_unknown_within(LLVMValueRef function, ir_map **seen) {
  if (ir_map_get(*seen, function)) return NULL;
  ir_map_put(seen, function, function);
  const char *unknown = ptx_find_unknown(function);
  IR_EACH_INSTRUCTION (call, function) {
    if (!unknown && *ir_callee_name(call)) unknown = find_unknown_within(LLVMGetCalledValue(call), seen);
  }
  return unknown;
}

/* Marks the kernels that stay as text, and says whether there are any. */
static bool mark_kernels(module_reader *m) {
  bool any = false;
  IR_EACH_FUNCTION (function, m->r.e.ir) {
    if (!ir_is_kernel(function)) continue;
    ir_map *seen = NULL;
    const char *unknown = *m->obstacle ? m->obstacle : find_unknown_within(function, &seen);
    ir_map_free(&seen);
    if (!unknown) continue;
    LLVMValueRef first = ir_first(function);
    while (LLVMIsAAllocaInst(first)) first = LLVMGetNextInstruction(first);
    ir_before(&m->r.e, first);
    ptx_build_unknown(&m->r.e, unknown);
    ir_add_string_attribute(function, KFJIT_STAYS_PTX, "");
    any = true;
  }
  return any;
}

static kf_status keep_text(module_reader *m, const char *image, size_t size, kfjit_ptx_remainder *remainder) {
  if (!mark_kernels(m)) return KF_OK;
  remainder->whole = *m->obstacle;
  if (isalpha((unsigned char)m->target->text[m->target->length - 1]))
    snprintf(remainder->target, sizeof remainder->target, "%.*s", m->target->length, m->target->text);
  size_t length;
  FILE *out = open_memstream(&remainder->text, &length);
  if (!out) return kf_out_of_memory();
  if (remainder->whole) fwrite(image, 1, size, out);
  for (const item *i = m->items; i < m->items + arrlen(m->items) && !remainder->whole; i++)
    if (!i->kernel || ir_string_attribute(i->kernel, KFJIT_STAYS_PTX))
      fprintf(out, "%.*s\n", (int)(i->end->text - i->first->text), i->first->text);
  return fclose(out) ? kf_out_of_memory() : KF_OK;
}

/* A pointer that passes through the stack, as every one does in a debug build, appears one round later. */
static kf_status recover_meaning(kfjit *jit, ir_builder *e) {
  KF_TRY(kfjit_verify(e->ir));
  KF_TRY(kfjit_run_passes(jit, e->ir, "globaldce,function(sroa)"));
  KF_TRY(kfjit_check_size(jit, e->ir));
  KF_TRY(kfjit_run_passes(jit, e->ir, "always-inline,globaldce"));
  for (int round = 0; round < 3; round++) {
    KF_TRY(kfjit_run_passes(jit, e->ir, "function(sroa,early-cse,simplifycfg)"));
    KF_TRY(kfjit_recover_pointers(jit, e->ir));
    KF_TRY(kfjit_run_passes(jit, e->ir, "function(adce)"));
  }
  LLVMValueRef *kernels = NULL;
  IR_EACH_FUNCTION (function, e->ir) {
    ptx_reroll_loops(e, function);
    ptx_recover_divisions(e, function);
    if (ir_is_kernel(function)) arrput(kernels, function);
  }
  for (int i = 0; i < arrlen(kernels); i++) ptx_infer_parameters(e, kernels[i]);
  arrfree(kernels);
  return kfjit_recover_pointers(jit, e->ir);
}

kf_status kfjit_read_ptx(kfjit *jit, const char *image, size_t size, LLVMModuleRef *ir,
                         kfjit_ptx_remainder *remainder) {
  module_reader m = {0};
  *ir = kfjit_new_ir(jit, "module");
  ptx_reader_create(jit, *ir, image, size, &m.r);
  kf_status status = ptx_try(&m.r, read_items, &m)
                         ? keep_text(&m, image, size, remainder)
                         : kf_fail(KF_INVALID_MODULE, "PTX line %u: %s", m.r.at->line, m.r.reason);
  if (!status) status = recover_meaning(jit, &m.r.e);
  ptx_reader_destroy(&m.r);
  arrfree(m.items);
  arrfree(m.parameters);
  return status;
}

kf_status kfjit_add_ptx_remainder(const kfjit_ptx_remainder *remainder, kfjit_code *code) {
  const char *lifted = remainder->whole ? "" : code->bytes, *target = strstr(lifted, "\n.target ");
  const char *before = target && *remainder->target ? target + strlen("\n.target ") : strchr(lifted, 0);
  char *text;
  int length = asprintf(&text, "%.*s%s%s%s", (int)(before - lifted), lifted, *before ? remainder->target : "",
                        before + strcspn(before, "\n"), remainder->text);
  free(code->bytes);
  *code = length < 0 ? (kfjit_code){0} : (kfjit_code){text, length};
  return length < 0 ? kf_out_of_memory() : KF_OK;
}
