/* Types, scopes, registers and variables. */
#include "frontend/ptx/reader.h"
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST_VARIABLE (1ULL << 36)
#define LARGEST_INITIALIZER (1ULL << 26)

ptx_type ptx_parse_type(const ptx_token *token) {
  static const ptx_type types[] = {{'b', 8, 1},  {'b', 16, 1}, {'b', 32, 1}, {'b', 64, 1}, {'u', 8, 1},
                                   {'u', 16, 1}, {'u', 32, 1}, {'u', 64, 1}, {'s', 8, 1},  {'s', 16, 1},
                                   {'s', 32, 1}, {'s', 64, 1}, {'f', 16, 1}, {'f', 32, 1}, {'f', 64, 1},
                                   {'h', 16, 1}, {'f', 16, 2}, {'h', 16, 2}, {'p', 1, 1},  {'u', 16, 2},
                                   {'s', 16, 2}, {'t', 32, 1}, {'e', 8, 2},  {'m', 8, 2}};
  int which =
      ptx_which(token, "b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f16 f32 f64 bf16 f16x2 bf16x2 pred "
                       "u16x2 s16x2 tf32 e4m3x2 e5m2x2");
  return which < 0 || token->kind != PTX_DOTTED ? (ptx_type){0} : types[which];
}

/* Half-precision values are held as their bits. */
LLVMTypeRef ptx_llvm_type(ptx_reader *r, ptx_type type) {
  if (type.kind == 'f' && type.bits > 16) return type.bits == 32 ? r->e.f32 : r->e.f64;
  return LLVMIntTypeInContext(r->e.llvm, type.bits * type.lanes);
}

static ptx_symbol *define_in(ptx_reader *r, int depth, const char *name, size_t length, ptx_symbol symbol) {
  ptx_symbol *kept = scope_resize(NULL, sizeof *kept);
  *kept = symbol;
  PUSH(r->symbols, kept);
  ir_map_put_bytes(&r->scopes[depth], name, length, kept);
  return kept;
}

ptx_symbol *ptx_define(ptx_reader *r, const char *name, size_t length, ptx_symbol symbol) {
  return define_in(r, r->depth, name, length, symbol);
}

/* A range such as %r<9> is kept under "<%r", and its registers are made as they are used. */
static ptx_symbol *find_in_range(ptx_reader *r, int depth, const ptx_token *name) {
  char key[64] = "<";
  for (int stem = name->length - 1;
       stem > 0 && stem < (int)sizeof key && isdigit((unsigned char)name->text[stem]); stem--) {
    memcpy(key + 1, name->text, stem);
    ptx_symbol *range = ir_map_get_bytes(r->scopes[depth], key, stem + 1);
    if (range && strtoull(name->text + stem, NULL, 10) < range->size)
      return define_in(r, depth, name->text, name->length,
                       (ptx_symbol){PTX_REGISTER, ptx_stack_slot(r, range->type, 8), range->type, 0});
  }
  return NULL;
}

ptx_symbol *ptx_find(ptx_reader *r, const ptx_token *name) {
  for (int depth = r->depth; depth >= 0 && name->kind == PTX_NAME; depth--) {
    ptx_symbol *symbol = ir_map_get_bytes(r->scopes[depth], name->text, name->length);
    if (symbol || (symbol = find_in_range(r, depth, name))) return symbol;
  }
  return NULL;
}

void ptx_open_scope(ptx_reader *r) {
  if (r->depth + 1 == PTX_MAX_DEPTH) ptx_reject(r, "more than %d nested scopes", PTX_MAX_DEPTH - 1);
  r->depth++;
}

void ptx_close_scope(ptx_reader *r) { ir_map_free(&r->scopes[r->depth--]); }

LLVMValueRef ptx_stack_slot(ptx_reader *r, LLVMTypeRef type, unsigned alignment) {
  LLVMBasicBlockRef block = LLVMGetInsertBlock(r->e.b), entry = LLVMGetEntryBasicBlock(r->function);
  LLVMPositionBuilder(r->e.b, entry, LLVMGetFirstInstruction(entry));
  LLVMValueRef slot = LLVMBuildAlloca(r->e.b, type, "");
  LLVMSetAlignment(slot, alignment);
  LLVMPositionBuilderAtEnd(r->e.b, block);
  return slot;
}

LLVMValueRef ptx_carry_flag(ptx_reader *r) {
  if (r->carry) return r->carry;
  if (!r->is_inline) return r->carry = ptx_stack_slot(r, r->e.i1, 1);
  r->carry = LLVMGetNamedGlobal(r->e.ir, PTX_CARRY);
  return r->carry ? r->carry : (r->carry = LLVMAddGlobal(r->e.ir, r->e.i1, PTX_CARRY));
}

static void parse_name(ptx_reader *r, ptx_declaration *d) {
  d->name = ptx_expect(r, PTX_NAME);
  d->count = 1;
  d->is_range = ptx_accept(r, '<');
  if (d->is_range) d->count = ptx_expect_count(r), ptx_expect(r, '>');
  for (d->is_array = r->at->kind == '['; ptx_accept(r, '['); ptx_expect(r, ']')) {
    uint64_t length = r->at->kind == ']' ? 0 : ptx_expect_count(r);
    if (__builtin_mul_overflow(d->count, length, &d->count) || d->count > LARGEST_VARIABLE)
      ptx_reject(r, "%.*s is too large", d->name->length, d->name->text);
  }
}

ptx_declaration ptx_parse_declaration(ptx_reader *r) {
  ptx_declaration d = {.space = ptx_expect(r, PTX_DOTTED)};
  while (r->at->kind == PTX_DOTTED) {
    if (ptx_accept_directive(r, "align")) {
      uint64_t alignment = ptx_expect_count(r);
      if (!alignment || alignment & (alignment - 1) || alignment > 1024)
        ptx_reject(r, "unexpected alignment");
      if (!d.is_pointer) d.alignment = alignment;
    } else if (!r->runs_ptx && ptx_accept_directive(r, "attribute")) { /* all the host's memory is managed */
      if (!ptx_accept(r, '(') || !ptx_accept_directive(r, "managed")) ptx_reject(r, "unexpected attribute");
      ptx_expect(r, ')');
    } else if (ptx_accept_directive(r, "ptr")) {
      d.is_pointer = true;
      ptx_accept_directive(r, "global");
    } else if (!d.type.kind && (d.type = ptx_parse_type(r->at)).kind) {
      r->at++;
    } else {
      break;
    }
  }
  parse_name(r, &d);
  bool is_register = ptx_which(d.space, "reg") == 0;
  if (!d.type.kind || (is_register ? d.is_array : d.is_range || d.type.kind == 'p'))
    ptx_reject(r, "unexpected declaration of %.*s", d.name->length, d.name->text);
  if (d.alignment < d.type.bits * d.type.lanes / 8) d.alignment = d.type.bits * d.type.lanes / 8;
  return d;
}

uint64_t ptx_declared_size(const ptx_declaration *d) { return d->count * d->type.bits * d->type.lanes / 8; }

static LLVMValueRef parse_initial_value(ptx_reader *r, ptx_type type) {
  ir_builder *e = &r->e;
  if (r->at->kind != PTX_NAME) {
    bool negated = ptx_accept(r, '-');
    return ptx_number(r, (ptx_atom){ptx_expect(r, PTX_NUMBER), negated}, type);
  }
  bool generic = ptx_which(r->at, "generic") == 0 && r->at[1].kind == '(';
  if (generic) r->at += 2;
  const ptx_token *name = ptx_expect(r, PTX_NAME);
  ptx_symbol *symbol = ptx_find(r, name);
  if (!symbol || !LLVMIsAGlobalVariable(symbol->value) || ir_space(symbol->value) == IR_SHARED ||
      ptx_llvm_type(r, type) != e->i64)
    ptx_reject(r, "the address of %.*s in a variable", name->length, name->text);
  if (generic) ptx_expect(r, ')');
  LLVMValueRef address = generic ? LLVMConstPointerCast(symbol->value, e->ptr) : symbol->value;
  return LLVMConstPtrToInt(ir_byte_offset(e, address, ptx_accept(r, '+') ? ptx_expect_count(r) : 0), e->i64);
}

static LLVMValueRef parse_initializer(ptx_reader *r, ptx_declaration *d) {
  if (!d->is_array) return parse_initial_value(r, d->type);
  LLVMTypeRef element = ptx_llvm_type(r, d->type);
  r->initial_values.count = 0;
  ptx_expect(r, '{');
  do {
    LLVMValueRef value = parse_initial_value(r, d->type);
    PUSH(r->initial_values, value);
  } while (ptx_accept(r, ','));
  ptx_expect(r, '}');
  if (!d->count) d->count = r->initial_values.count;
  if (d->count < (size_t)r->initial_values.count || d->count > LARGEST_INITIALIZER)
    ptx_reject(r, "too many initial values");
  while ((size_t)r->initial_values.count < d->count) PUSH(r->initial_values, LLVMConstNull(element));
  return LLVMConstArray2(element, r->initial_values.at, d->count);
}

static LLVMValueRef declare_variable(ptx_reader *r, ptx_declaration *d, unsigned space, bool external) {
  LLVMValueRef value = ptx_accept(r, '=') ? parse_initializer(r, d) : NULL;
  if (r->is_inline || (space == IR_SHARED ? value != NULL : external) || (!external && !d->count))
    ptx_reject(r, "the declaration of %.*s", d->name->length, d->name->text);
  LLVMTypeRef type = value ? LLVMTypeOf(value) : LLVMArrayType2(r->e.i8, ptx_declared_size(d));
  LLVMValueRef global = LLVMAddGlobalInAddressSpace(r->e.ir, type, "kfuse.shared", space);
  LLVMSetAlignment(global, d->alignment);
  if (!external)
    LLVMSetInitializer(global, value ? value : space == IR_SHARED ? LLVMGetUndef(type) : LLVMConstNull(type));
  /* Shared arrays lose their names, which need be unique only within a function. */
  if (space != IR_SHARED) LLVMSetValueName2(global, d->name->text, d->name->length);
  return global;
}

static void declare_register(ptx_reader *r, const ptx_declaration *d) {
  LLVMTypeRef type = ptx_llvm_type(r, d->type);
  char key[64] = "<";
  if (!d->is_range) {
    ptx_define(r, d->name->text, d->name->length,
               (ptx_symbol){PTX_REGISTER, ptx_stack_slot(r, type, 8), type, 0});
  } else if (d->name->length < (int)sizeof key) {
    memcpy(key + 1, d->name->text, d->name->length);
    ptx_define(r, key, d->name->length + 1, (ptx_symbol){PTX_REGISTER_RANGE, NULL, type, d->count});
  }
}

void ptx_declare(ptx_reader *r, bool external) {
  enum { GLOBAL, CONSTANT, SHARED, LOCAL, PARAMETER, REGISTER };
  static const unsigned spaces[] = {IR_GLOBAL, IR_CONSTANT, IR_SHARED};
  int space = ptx_which(r->at, "global const shared local param reg");
  if (space < 0 || (space > SHARED && !r->function) || (space == LOCAL && r->is_inline))
    ptx_reject(r, "%.*s", r->at->length, r->at->text);
  for (ptx_declaration d = ptx_parse_declaration(r);; parse_name(r, &d)) {
    if (space == REGISTER) {
      declare_register(r, &d);
    } else {
      LLVMValueRef address =
          space <= SHARED ? declare_variable(r, &d, spaces[space], external)
                          : ptx_stack_slot(r, LLVMArrayType2(r->e.i8, ptx_declared_size(&d)), d.alignment);
      ptx_define(r, d.name->text, d.name->length,
                 (ptx_symbol){PTX_MEMORY, address, NULL, ptx_declared_size(&d)});
    }
    if (!ptx_accept(r, ',')) break;
  }
  ptx_expect(r, ';');
}
