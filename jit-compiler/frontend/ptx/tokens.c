/* PTX text as tokens, and the reader's way of giving up on some of them. */
#include "frontend/ptx/reader.h"
#include "target/target.h"
#include <ctype.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool in_name(char c) { return isalnum((unsigned char)c) || c == '_' || c == '$'; }

static size_t name_length(const char *text) {
  size_t length = 1;
  while (in_name(text[length]) || (text[length] == ':' && text[length + 1] == ':' && *text == '.'))
    length += 1 + (text[length] == ':');
  return length;
}

static size_t number_length(const char *text) {
  bool decimal = !isalpha((unsigned char)text[1]) || tolower((unsigned char)text[1]) == 'e';
  size_t length = 1;
  while (in_name(text[length]) || text[length] == '.' ||
         (decimal && (text[length] == '-' || text[length] == '+') &&
          tolower((unsigned char)text[length - 1]) == 'e'))
    length++;
  return length;
}

/* Of a comment or of line information, which ends with its line and not with a semicolon. */
static size_t ignored_length(const char *text) {
  if (*text != '/' && *text != '.') return 0;
  if (ir_skip(text, "/*")) {
    const char *end = strstr(text + 2, "*/");
    return end ? (size_t)(end + 2 - text) : strlen(text);
  }
  const char *rest = ir_skip(text, ".loc");
  if (!rest) rest = ir_skip(text, ".file");
  return ir_skip(text, "//") || (rest && isblank((unsigned char)*rest)) ? strcspn(text, "\n") : 0;
}

ptx_token ptx_scan(const char **at) {
  const char *text = *at;
  for (size_t length; (length = isspace((unsigned char)*text) ? 1 : ignored_length(text));) text += length;
  ptx_token token = {.kind = (unsigned char)*text, .length = *text != 0, .text = text};
  if (isdigit((unsigned char)*text))
    token.kind = PTX_NUMBER, token.length = (int)number_length(text);
  else if (in_name(*text) || ((*text == '%' || *text == '.') && in_name(text[1])))
    token.kind = *text == '.' ? PTX_DOTTED : PTX_NAME, token.length = (int)name_length(text);
  else if (*text == '"')
    token.kind = PTX_STRING, token.length += (int)strcspn(text + 1, "\"\n"),
    token.length += text[token.length] == '"';
  *at = text + token.length;
  return token;
}

/* Blanks what it ignores, so that the text between any two tokens can be copied. */
static void tokenize(ptx_reader *r) {
  unsigned line = 1;
  const char *at = r->text;
  do {
    char *ignored = r->text + (at - r->text);
    ptx_token token = ptx_scan(&at);
    for (; ignored < token.text; ignored++) {
      line += *ignored == '\n';
      if (!isspace((unsigned char)*ignored)) *ignored = ' ';
    }
    token.line = line;
    PUSH(r->tokens, token);
  } while (LAST(r->tokens)->kind != PTX_END);
}

void ptx_reader_create(kfjit *jit, LLVMModuleRef ir, const char *text, size_t size, ptx_reader *r) {
  *r = (ptx_reader){.text = memcpy(scope_resize(NULL, size + 1), text, size),
                    .capability = jit->device.compute_capability,
                    .runs_ptx = jit->target->runs_ptx};
  r->text[size] = 0;
  r->e = ir_builder_create(ir);
  tokenize(r);
  r->at = r->tokens.at;
}

void ptx_reader_destroy(ptx_reader *r) {
  while (r->depth >= 0) ptx_close_scope(r);
  for (int i = 0; i < r->symbols.count; i++) scope_free(r->symbols.at[i]);
  scope_free(r->text);
}

bool ptx_try(ptx_reader *r, void (*step)(ptx_reader *r, void *context), void *context) {
  jmp_buf here, *outer = r->rejected;
  r->rejected = &here;
  if (setjmp(here)) {
    r->rejected = outer;
    return false;
  }
  step(r, context);
  r->rejected = outer;
  return true;
}

void ptx_reject(ptx_reader *r, const char *format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(r->reason, sizeof r->reason, format, values);
  va_end(values);
  longjmp(*r->rejected, 1);
}

int ptx_which(const ptx_token *token, const char *words) {
  const char *text = token->text + (token->kind == PTX_DOTTED);
  size_t length = token->length - (token->kind == PTX_DOTTED);
  for (int position = 0; *words; position++) {
    size_t word = strcspn(words, " ");
    if (word == length && !memcmp(words, text, length)) return position;
    words += word + (words[word] == ' ');
  }
  return -1;
}

bool ptx_accept(ptx_reader *r, int kind) {
  if (r->at->kind != kind) return false;
  r->at++;
  return true;
}

bool ptx_accept_directive(ptx_reader *r, const char *words) {
  return ptx_which(r->at, words) >= 0 && ptx_accept(r, PTX_DOTTED);
}

const ptx_token *ptx_expect(ptx_reader *r, int kind) {
  if (ptx_accept(r, kind)) return r->at - 1;
  if (r->at->kind == PTX_END) ptx_reject(r, "unexpected end of text");
  ptx_reject(r, "unexpected `%.*s`", r->at->length, r->at->text);
}

uint64_t ptx_expect_count(ptx_reader *r) {
  ptx_atom atom = {ptx_expect(r, PTX_NUMBER), false};
  return LLVMConstIntGetZExtValue(ptx_number(r, atom, PTX_TYPE('u', 64)));
}

void ptx_skip_statement(ptx_reader *r) {
  for (int depth = 0; r->at->kind != PTX_END && (depth || r->at->kind != '}'); r->at++) {
    if (!depth && ptx_accept(r, ';')) return;
    depth += (r->at->kind == '{') - (r->at->kind == '}');
  }
}

static double read_decimal(const char *text, char **end) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  double value = strtod_l(text, end, plain);
  freelocale(plain);
  return value;
}

LLVMValueRef ptx_number(ptx_reader *r, ptx_atom atom, ptx_type type) {
  ir_builder *e = &r->e;
  const char *text = atom.token->text, *last = text + atom.token->length;
  int prefix = *text == '0' ? tolower((unsigned char)text[1]) : 0;
  LLVMTypeRef wanted = ptx_llvm_type(r, type);
  bool real = wanted == e->f32 || wanted == e->f64;
  LLVMValueRef value;
  char *end;
  if (prefix == 'f' || prefix == 'd') {
    value = ir_int(prefix == 'f' ? e->i32 : e->i64, strtoull(text + 2, &end, 16));
    value = LLVMConstBitCast(value, prefix == 'f' ? e->f32 : e->f64);
  } else {
    uint64_t bits = prefix == 'b' ? strtoull(text + 2, &end, 2) : strtoull(text, &end, 0);
    end += end < last && *end == 'U';
    value = end == last ? ir_int(e->i64, bits) : LLVMConstReal(e->f64, read_decimal(text, &end));
  }
  bool integer = LLVMTypeOf(value) == e->i64;
  if (end != last ||
      (ptx_is_float(type) ? integer || !real
                          : !integer && type.bits != 8 * LLVMABISizeOfType(e->layout, LLVMTypeOf(value))))
    ptx_reject(r, "unexpected number %.*s", atom.token->length, text);
  if (atom.negated) value = integer ? LLVMConstNeg(value) : LLVMBuildFNeg(e->b, value, "");
  if (type.kind == 'p') return ir_int(e->i1, !LLVMIsNull(value));
  return real ? LLVMBuildFPCast(e->b, value, wanted, "") : ptx_convert_bits(r, value, wanted, true);
}
