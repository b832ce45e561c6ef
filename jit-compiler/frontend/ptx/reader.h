/* The PTX reader, which lifts inline PTX and whole modules to IR.
 *
 * Registers become stack slots, for SROA to turn into values, and addresses stay integers, for
 * kfjit_recover_pointers. An instruction is lifted only if its handler takes every one of its modifiers. */
#ifndef KFUSE_JIT_FRONTEND_PTX_READER_H
#define KFUSE_JIT_FRONTEND_PTX_READER_H

#include "frontend/frontend.h"
#include <setjmp.h>

enum { PTX_END = 0, PTX_NAME = 256, PTX_DOTTED, PTX_NUMBER, PTX_STRING };
enum { PTX_LONGEST_OPCODE = 96, PTX_MAX_MODIFIERS = 12, PTX_MAX_OPERANDS = 6, PTX_MAX_DEPTH = 64 };

/* The global that stands for a function's carry flag until its pieces of inline PTX have been inlined. */
#define PTX_CARRY "kfuse.carry"

typedef struct ptx_token {
  int kind; /* one of the above, or a punctuation character */
  int length;
  const char *text;
  unsigned line;
} ptx_token;

typedef struct ptx_type {
  char kind; /* 'b', 'p' for a predicate, or as in kfhost_type; 0 for none */
  unsigned bits, lanes;
} ptx_type;

#define PTX_TYPE(kind, bits) ((ptx_type){kind, bits, 1})
#define PTX_PREDICATE PTX_TYPE('p', 1)
#define PTX_U32 PTX_TYPE('u', 32)

typedef struct ptx_symbol {
  enum { PTX_REGISTER, PTX_REGISTER_RANGE, PTX_MEMORY, PTX_LABEL, PTX_FUNCTION, PTX_KERNEL } kind;
  LLVMValueRef value;       /* its slot, address, block or function */
  LLVMTypeRef type;         /* of a register */
  uint64_t size;            /* registers in a range, bytes of memory, or times that a label has stood */
  const ptx_token *targets; /* of a label that names a list of others */
} ptx_symbol;

typedef struct ptx_atom {
  const ptx_token *token; /* a name or a number */
  bool negated;           /* by ! or - */
} ptx_atom;

typedef struct ptx_operand {
  char shape; /* 0 for one atom, '+' for a sum, '|' for a pair, or the opening bracket */
  int first, count;
} ptx_operand;

typedef struct ptx_instruction {
  const ptx_token *name; /* its modifiers follow it */
  char text[PTX_LONGEST_OPCODE];
  unsigned modifier_count, taken; /* a bit for each modifier */
  ptx_type types[3];
  unsigned type_modifiers[3];
  int type_count, operand_count;
  ptx_operand operands[PTX_MAX_OPERANDS];
  LIST(ptx_atom) atoms;
} ptx_instruction;

typedef struct ptx_declaration {
  const ptx_token *space, *name;
  ptx_type type;
  uint64_t alignment, count; /* of elements, or of registers in a range */
  bool is_array, is_range, is_pointer;
} ptx_declaration;

typedef struct ptx_reader {
  ir_builder e;
  bool is_inline;
  bool contracts;      /* arithmetic without a rounding mode may be contracted */
  uint32_t capability; /* of the GPU, or 0 */
  bool runs_ptx;       /* what IR would express badly may be left to the driver */
  bool emulates;       /* no inline PTX may remain */
  bool volatile_asm;   /* so that loads must stay where they are */

  char *text;
  LIST(ptx_token) tokens; /* ends in PTX_END */
  const ptx_token *at;

  ir_map *scopes[PTX_MAX_DEPTH]; /* the first is the module's */
  int depth;
  LIST(ptx_symbol *) symbols; /* owns them all */
  value_list initial_values;  /* of the variable at hand */

  LLVMValueRef function;
  LLVMValueRef carry; /* the slot of the carry flag, once it has been named */
  ptx_instruction instruction;
  jmp_buf *rejected;
  char reason[PTX_LONGEST_OPCODE + 64]; /* of the last rejection */
} ptx_reader;

/* tokens.c */

/* The next token, with no line number, and moves past it. */
ptx_token ptx_scan(const char **at);
/* The reader starts at the first token of its own copy of the text. */
void ptx_reader_create(kfjit *jit, LLVMModuleRef ir, const char *text, size_t size, ptx_reader *reader);
void ptx_reader_destroy(ptx_reader *r);
/* Runs `step`, and returns false if it was rejected. */
bool ptx_try(ptx_reader *r, void (*step)(ptx_reader *r, void *context), void *context);
_Noreturn KF_PRINTF(2) void ptx_reject(ptx_reader *r, const char *format, ...);
/* The position of the token's text, without any dot, among words that spaces separate; or -1. */
int ptx_which(const ptx_token *token, const char *words);
/* These take the token at hand if it fits. */
bool ptx_accept(ptx_reader *r, int kind);
bool ptx_accept_directive(ptx_reader *r, const char *words);
const ptx_token *ptx_expect(ptx_reader *r, int kind);
uint64_t ptx_expect_count(ptx_reader *r);
/* Moves past the next semicolon, or up to the brace that closes the scope. */
void ptx_skip_statement(ptx_reader *r);
LLVMValueRef ptx_number(ptx_reader *r, ptx_atom atom, ptx_type type);

/* declarations.c */

ptx_type ptx_parse_type(const ptx_token *token);
LLVMTypeRef ptx_llvm_type(ptx_reader *r, ptx_type type);
ptx_symbol *ptx_define(ptx_reader *r, const char *name, size_t length, ptx_symbol symbol);
ptx_symbol *ptx_find(ptx_reader *r, const ptx_token *name);
void ptx_open_scope(ptx_reader *r);
void ptx_close_scope(ptx_reader *r);
LLVMValueRef ptx_stack_slot(ptx_reader *r, LLVMTypeRef type, unsigned alignment);
/* The address of the carry flag. Inline PTX shares it with the other pieces in its function. */
LLVMValueRef ptx_carry_flag(ptx_reader *r);
/* From the state space to the first name and its dimensions. */
ptx_declaration ptx_parse_declaration(ptx_reader *r);
uint64_t ptx_declared_size(const ptx_declaration *declaration);
/* Reads a whole statement that declares registers or memory. */
void ptx_declare(ptx_reader *r, bool external);

/* statements.c */

/* Lifts statements to the end of the scope or the text, and returns. One that is rejected becomes a call that
 * KFJIT_UNKNOWN_PTX marks. */
void ptx_lift_statements(ptx_reader *r);
/* Returns `result`, which may be NULL. */
void ptx_finish_function(ptx_reader *r, LLVMValueRef result);
void ptx_build_unknown(ir_builder *e, const char *instruction);
/* The first instruction that the function could not lift, or NULL. */
const char *ptx_find_unknown(LLVMValueRef function);

/* operands.c: for handlers, about the instruction at hand. */

void ptx_parse_instruction(ptx_reader *r);
_Noreturn void ptx_unknown(ptx_reader *r);
/* Takes the first modifier that is one of the words, and returns the word's position or -1. */
int ptx_take_one(ptx_reader *r, const char *words);
bool ptx_take(ptx_reader *r, const char *words);
/* The first modifier that has been taken since `taken` had this value. There must be one. */
static inline const ptx_token *ptx_taken_since(const ptx_reader *r, unsigned taken) {
  return r->instruction.name + 1 + __builtin_ctz(r->instruction.taken ^ taken);
}
/* A type among the modifiers, which must be one of the words. */
ptx_type ptx_type_in(ptx_reader *r, int index, const char *words);
void ptx_need_operands(ptx_reader *r, int count);
ptx_atom ptx_atom_of(ptx_reader *r, int operand, int index);
LLVMValueRef ptx_convert_bits(ptx_reader *r, LLVMValueRef value, LLVMTypeRef type, bool is_signed);
LLVMValueRef ptx_read_atom(ptx_reader *r, ptx_atom atom, ptx_type type);
void ptx_write_atom(ptx_reader *r, ptx_atom atom, LLVMValueRef value, bool is_signed);
LLVMValueRef ptx_read(ptx_reader *r, int operand, ptx_type type);
/* These write operand 0, which for the second may be `a` or `a|b`. */
void ptx_write(ptx_reader *r, LLVMValueRef value);
void ptx_write_pair(ptx_reader *r, LLVMValueRef first, LLVMValueRef second);
/* The instruction as it stands, on operands of the given types, as a pure function. */
LLVMValueRef ptx_keep(ptx_reader *r, ptx_type result, ptx_type operands);
/* NULL for any other name. */
LLVMValueRef ptx_special_register(ptx_reader *r, const ptx_token *name);

/* Handlers. `which` is the instruction's position in `names`. Each table ends with an empty row. */

typedef struct ptx_handler {
  const char *names;
  void (*lift)(ptx_reader *r, int which);
} ptx_handler;

/* The first serves only instructions with a floating-point type. */
extern const ptx_handler ptx_float_handlers[], ptx_integer_handlers[], ptx_bit_handlers[],
    ptx_move_handlers[], ptx_memory_handlers[], ptx_warp_handlers[], ptx_video_handlers[],
    ptx_control_handlers[];

static inline bool ptx_is_float(ptx_type type) { return type.kind == 'f' || type.kind == 'h'; }
/* One lane of a packed value. */
LLVMValueRef ptx_lane(ptx_reader *r, LLVMValueRef value, ptx_type type, unsigned lane);
LLVMValueRef ptx_pack(ptx_reader *r, LLVMValueRef *lanes, unsigned count);
/* Clamps a signed integer to the range of a narrower type, and keeps its width. */
LLVMValueRef ptx_saturate(ptx_reader *r, LLVMValueRef value, ptx_type range);
/* A floating-point operand as an f32 or f64 that compares the same. */
LLVMValueRef ptx_comparable(ptx_reader *r, LLVMValueRef value, ptx_type type, bool flush);

/* After a whole module has been lifted. */

/* Turns the multiplications and shifts that stand for a division by a constant back into it. */
void ptx_recover_divisions(ir_builder *e, LLVMValueRef function);
/* Replaces a kernel with one whose parameters have the types that their uses show. `untyped` holds those
 * that are declared as bits. */
void ptx_infer_parameters(ir_builder *e, LLVMValueRef kernel, ir_map *untyped);
void ptx_set_byval(LLVMValueRef function, unsigned parameter, LLVMTypeRef type);

#endif
