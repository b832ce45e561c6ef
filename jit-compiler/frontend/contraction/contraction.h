/* Contracts PTX as ptxas does.
 *
 * An add, sub or mul without a rounding mode is *open*: ptxas may merge it with a neighbour and round once.
 * The reader keeps open instructions as calls, which LLVM neither folds nor merges, and marks where
 * ptxas starts a new basic block. pairing.c applies ptxas's rule to that, doubts.c finds the kernels where
 * ptxas's earlier passes could change the outcome, and rewrite.c writes the outcome into the IR.
 *
 * NVIDIA documents none of this. The rules were read off the machine code of ptxas 11.8 to 13.5, for sm_75 to
 * sm_120, and test/contraction holds them against a GPU. */
#ifndef KFUSE_JIT_FRONTEND_CONTRACTION_H
#define KFUSE_JIT_FRONTEND_CONTRACTION_H

#include "frontend/ptx/reader.h"

/* For the reader. */

/* Whether the options that the text gives for ptxas let it contract. */
bool contraction_is_enabled(const char *text, size_t size);
/* The instruction at hand as it stands, for contraction_run to find. */
LLVMValueRef contraction_keep(ptx_reader *r, ptx_type type);
/* After the instruction at hand has been lifted. `guard` is the branch around it, or NULL. */
void contraction_mark_instruction(ptx_reader *r, LLVMValueRef guard);
/* Where `.pragma "nounroll"` stands. */
void contraction_mark_rolled_loop(ptx_reader *r);
/* Leaves nothing open or marked in the module, and gives each kernel in doubt the attribute KFJIT_DOUBT. */
KF_MUST_USE kf_status contraction_run(kfjit *jit, ptx_reader *r);

/* Below, `is_eager` assumes that ptxas has done all that it might, and not only what it is known to. */

/* arithmetic.c */

typedef struct arithmetic {
  enum {
    ARITHMETIC_OTHER,
    ARITHMETIC_ADD,
    ARITHMETIC_SUB,
    ARITHMETIC_MUL,
    ARITHMETIC_DIV, /* this and the next are the approximate ones, which end in an open mul */
    ARITHMETIC_RCP,
    ARITHMETIC_NEG,
    ARITHMETIC_CVT /* to the same type */
  } operation;
  const char *type; /* "f32" or the like; equal types are equal pointers */
  bool open, flushes, saturates;
  bool full; /* div.full */
  LLVMValueRef operands[2];
} arithmetic;

static inline bool arithmetic_is_half(const char *type) { return strstr(type, "16"); }
static inline bool arithmetic_is_pair(const char *type) { return strstr(type, "x2"); }
/* Only what rounds to nearest, or is open, has an operation. */
arithmetic arithmetic_of(LLVMValueRef value);
/* Where contraction_keep found it among the reader's tokens, which its copies share; 0 for anything else. */
unsigned arithmetic_position(LLVMValueRef value);
/* NULL unless contraction_keep made it. */
const char *arithmetic_open_opcode(LLVMValueRef value);
LLVMValueRef arithmetic_without_casts(LLVMValueRef value);
/* A literal, moved, converted or put in both lanes. The number is 0 where it cannot matter:
 * for a pair, and for the bits of a half or a double that are neither 1 nor -1. */
bool arithmetic_literal(LLVMValueRef value, const char *type, double *number);

/* Whether it is computed from literals alone. */
bool arithmetic_is_constant(LLVMValueRef value);
/* Whether an instruction can hold it: a constant, or what lies at a known place in the kernel's parameters or
 * constant memory, whatever its sign. */
bool arithmetic_is_fixed(LLVMValueRef value, const char *type, bool is_eager);
/* Whether ptxas may see that the two compute the same. */
bool arithmetic_may_be_alike(const arithmetic *a, const arithmetic *b);

/* blocks.c */

/* Blocks are numbered from 1, in reverse postorder. */
typedef struct ptxas_blocks {
  value_list instructions; /* in that order */
  ir_map *numbers;         /* of each one's block */
  int_list dominators;     /* by number: the immediate one, or 0 */
} ptxas_blocks;

ptxas_blocks ptxas_blocks_of(LLVMValueRef function, bool is_eager);
/* 0 for an instruction that cannot be reached. */
int ptxas_blocks_number(const ptxas_blocks *blocks, LLVMValueRef instruction);
/* Either may be 0, for no block. */
int ptxas_blocks_common_dominator(const ptxas_blocks *blocks, int first, int second);
bool ptxas_blocks_share(const ptxas_blocks *blocks, LLVMValueRef first, LLVMValueRef second);
void ptxas_blocks_free(ptxas_blocks *blocks);
void ptxas_blocks_split(ir_builder *e);
void ptxas_blocks_unmark(LLVMValueRef function);

/* pairing.c */

/* What becomes of an open instruction. */
typedef struct pairing {
  LLVMValueRef instruction;
  LLVMValueRef product; /* which this sum takes in, or NULL */
  int side;             /* the operand that it comes by */
  bool negated;         /* on its way there */
  bool contested;       /* the other operand could have been taken too */
  bool doubtful;        /* ptxas may well do otherwise */
  double scale;         /* the power of two that this product takes in from its users, or 0 */
  value_list scalers;   /* those users */
} pairing;

enum outlook {
  CERTAIN,
  SINKING, /* with every expression moved that ptxas might move */
  EAGER
};

typedef LIST(pairing) pairing_list;
/* An item for each open instruction of the function. */
pairing_list pairing_decide(LLVMValueRef function, enum outlook outlook);

/* doubts.c */

/* `decided` maps each position, as bytes, to its certain pairing. */
KF_MUST_USE kf_status doubts_find(kfjit *jit, ptx_reader *r, ir_map *decided);

/* unrolling.c */

/* Unrolls in a way that stands for any that ptxas may choose, with constant counts unrolled `wholly` or not.
 */
KF_MUST_USE kf_status unrolling_imitate(kfjit *jit, ir_builder *e, bool wholly);
bool unrolling_finds_loop(LLVMValueRef function);

#endif
