/* Parsing one instruction, and reading and writing its operands. */
#include "frontend/ptx/reader.h"
#include <stdio.h>
#include <string.h>

void ptx_unknown(ptx_reader *r) { ptx_reject(r, "%s", r->instruction.text); }

static void parse_atom(ptx_reader *r, ptx_operand *operand) {
  ptx_atom atom = {.negated = ptx_accept(r, '!') || ptx_accept(r, '-')};
  atom.token = r->at;
  if (ptx_accept(r, PTX_NAME)) {
    while (ptx_accept(r, PTX_DOTTED)) {
    }
  } else if (!ptx_accept(r, PTX_NUMBER)) {
    ptx_unknown(r);
  }
  PUSH(r->instruction.atoms, atom);
  operand->count++;
}

static ptx_operand parse_operand(ptx_reader *r) {
  ptx_operand operand = {.first = r->instruction.atoms.count};
  int open = r->at->kind, close = open == '{' ? '}' : open == '[' ? ']' : open == '(' ? ')' : 0;
  if (close) r->at++, operand.shape = (char)open;
  if (close != ')' || r->at->kind != close) parse_atom(r, &operand);
  if (close == '}' || close == ')') {
    while (ptx_accept(r, ',')) parse_atom(r, &operand);
  } else if (r->at->kind == '-' || ptx_accept(r, '+') || (!close && ptx_accept(r, '|'))) {
    if (!close) operand.shape = r->at[-1].kind == '|' ? '|' : '+';
    parse_atom(r, &operand);
  }
  if (close && !ptx_accept(r, close)) ptx_unknown(r);
  return operand;
}

void ptx_parse_instruction(ptx_reader *r) {
  ptx_instruction *in = &r->instruction;
  *in = (ptx_instruction){.name = ptx_expect(r, PTX_NAME), .atoms = in->atoms};
  in->atoms.count = 0;
  while (ptx_accept(r, PTX_DOTTED)) in->modifier_count++;
  size_t length = 0;
  for (const ptx_token *part = in->name; part < r->at && length < sizeof in->text; part++)
    length += snprintf(in->text + length, sizeof in->text - length, "%.*s", part->length, part->text);
  if (in->modifier_count > PTX_MAX_MODIFIERS || length >= sizeof in->text) ptx_unknown(r);
  for (unsigned i = 0; i < in->modifier_count; i++) {
    ptx_type type = ptx_parse_type(&in->name[i + 1]);
    if (type.kind && in->type_count < (int)KF_COUNT(in->types)) {
      in->type_modifiers[in->type_count] = i;
      in->types[in->type_count++] = type;
    }
  }
  if (r->at->kind != ';') do {
      if (in->operand_count == PTX_MAX_OPERANDS) ptx_unknown(r);
      in->operands[in->operand_count++] = parse_operand(r);
    } while (ptx_accept(r, ','));
  if (!ptx_accept(r, ';')) ptx_unknown(r);
}

int ptx_take_one(ptx_reader *r, const char *words) {
  ptx_instruction *in = &r->instruction;
  for (unsigned i = 0; i < in->modifier_count; i++) {
    int which = in->taken >> i & 1 ? -1 : ptx_which(&in->name[i + 1], words);
    if (which < 0) continue;
    in->taken |= 1U << i;
    return which;
  }
  return -1;
}

bool ptx_take(ptx_reader *r, const char *words) { return ptx_take_one(r, words) >= 0; }

ptx_type ptx_type_in(ptx_reader *r, int index, const char *words) {
  ptx_instruction *in = &r->instruction;
  if (index >= in->type_count || ptx_which(&in->name[in->type_modifiers[index] + 1], words) < 0)
    ptx_unknown(r);
  in->taken |= 1U << in->type_modifiers[index];
  return in->types[index];
}

void ptx_need_operands(ptx_reader *r, int count) {
  if (r->instruction.operand_count != count) ptx_unknown(r);
}

ptx_atom ptx_atom_of(ptx_reader *r, int operand, int index) {
  const ptx_instruction *in = &r->instruction;
  if (operand >= in->operand_count || index >= in->operands[operand].count) ptx_unknown(r);
  return in->atoms.at[in->operands[operand].first + index];
}

LLVMValueRef ptx_convert_bits(ptx_reader *r, LLVMValueRef value, LLVMTypeRef type, bool is_signed) {
  ir_builder *e = &r->e;
  if (LLVMTypeOf(value) == type) return value;
  LLVMTypeRef from = LLVMIntTypeInContext(e->llvm, LLVMSizeOfTypeInBits(e->layout, LLVMTypeOf(value)));
  LLVMTypeRef to = LLVMIntTypeInContext(e->llvm, LLVMSizeOfTypeInBits(e->layout, type));
  value =
      (ir_kind(value) == LLVMPointerTypeKind ? LLVMBuildPtrToInt : LLVMBuildBitCast)(e->b, value, from, "");
  value = LLVMBuildIntCast2(e->b, value, to, is_signed, "");
  return (LLVMGetTypeKind(type) == LLVMPointerTypeKind ? LLVMBuildIntToPtr : LLVMBuildBitCast)(e->b, value,
                                                                                               type, "");
}

static _Noreturn void reject_name(ptx_reader *r, const ptx_token *name) {
  ptx_reject(r, "%s with %.*s", r->instruction.text, name->length, name->text);
}

LLVMValueRef ptx_read_atom(ptx_reader *r, ptx_atom atom, ptx_type type) {
  if (atom.token->kind == PTX_NUMBER) return ptx_number(r, atom, type);
  ptx_symbol *symbol = ptx_find(r, atom.token);
  LLVMValueRef value = NULL;
  if (!symbol)
    value = ptx_special_register(r, atom.token);
  else if (atom.token[1].kind != PTX_DOTTED && symbol->kind == PTX_REGISTER)
    value = LLVMBuildLoad2(r->e.b, symbol->type, symbol->value, "");
  else if (atom.token[1].kind != PTX_DOTTED && symbol->kind == PTX_MEMORY)
    value = symbol->value;
  if (!value || (atom.negated && type.kind != 'p')) reject_name(r, atom.token);
  value = ptx_convert_bits(r, value, ptx_llvm_type(r, type), false);
  return atom.negated ? LLVMBuildNot(r->e.b, value, "") : value;
}

void ptx_write_atom(ptx_reader *r, ptx_atom atom, LLVMValueRef value, bool is_signed) {
  if (ptx_which(atom.token, "_") == 0) return;
  ptx_symbol *symbol = ptx_find(r, atom.token);
  if (!symbol || symbol->kind != PTX_REGISTER || atom.negated || atom.token[1].kind == PTX_DOTTED)
    reject_name(r, atom.token);
  LLVMBuildStore(r->e.b, ptx_convert_bits(r, value, symbol->type, is_signed), symbol->value);
}

LLVMValueRef ptx_read(ptx_reader *r, int operand, ptx_type type) {
  LLVMValueRef value = ptx_read_atom(r, ptx_atom_of(r, operand, 0), type);
  char shape = r->instruction.operands[operand].shape;
  if (shape == '+' && !ptx_is_float(type))
    return LLVMBuildAdd(r->e.b, value, ptx_read_atom(r, ptx_atom_of(r, operand, 1), type), "");
  if (shape) ptx_unknown(r);
  return value;
}

void ptx_write(ptx_reader *r, LLVMValueRef value) {
  if (r->instruction.operands[0].shape) ptx_unknown(r);
  ptx_write_atom(r, ptx_atom_of(r, 0, 0), value, r->instruction.types[0].kind == 's');
}

void ptx_write_pair(ptx_reader *r, LLVMValueRef first, LLVMValueRef second) {
  if (r->instruction.operands[0].shape != '|') {
    ptx_write(r, first);
  } else {
    ptx_write_atom(r, ptx_atom_of(r, 0, 0), first, false);
    ptx_write_atom(r, ptx_atom_of(r, 0, 1), second, false);
  }
}

/* Inline PTX has no registers narrower than 16 bits. */
static ptx_type widened(ptx_type type) {
  return type.bits * type.lanes == 8 ? PTX_TYPE(type.kind, 16) : type;
}

LLVMValueRef ptx_keep(ptx_reader *r, ptx_type result, ptx_type operands) {
  LLVMValueRef values[PTX_MAX_OPERANDS];
  int count = r->instruction.operand_count - 1;
  if (r->emulates || count < 1) ptx_unknown(r);
  for (int i = 0; i < count; i++) values[i] = ptx_read(r, i + 1, widened(operands));
  return ir_call_ptx(&r->e, r->instruction.text, ptx_llvm_type(r, widened(result)), values, count);
}

LLVMValueRef ptx_lane(ptx_reader *r, LLVMValueRef value, ptx_type type, unsigned lane) {
  if (type.lanes == 1) return value;
  value = LLVMBuildLShr(r->e.b, value, ir_int(LLVMTypeOf(value), (uint64_t)lane * type.bits), "");
  return LLVMBuildTrunc(r->e.b, value, LLVMIntTypeInContext(r->e.llvm, type.bits), "");
}

LLVMValueRef ptx_pack(ptx_reader *r, LLVMValueRef *lanes, unsigned count) {
  if (count == 1) return lanes[0];
  uint64_t bits = LLVMGetIntTypeWidth(LLVMTypeOf(lanes[0]));
  LLVMTypeRef type = LLVMIntTypeInContext(r->e.llvm, bits * count);
  LLVMValueRef packed = LLVMBuildZExt(r->e.b, lanes[0], type, "");
  for (unsigned i = 1; i < count; i++)
    packed = LLVMBuildOr(
        r->e.b, packed,
        LLVMBuildShl(r->e.b, LLVMBuildZExt(r->e.b, lanes[i], type, ""), ir_int(type, i * bits), ""), "");
  return packed;
}
