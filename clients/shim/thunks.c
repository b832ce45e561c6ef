/* The thunks for x86-64. A function takes at most two floating-point arguments in the driver's API. */
#include "thunks.h"

#define QUOTE(text) #text
#define NUMBER(macro) QUOTE(macro)

// clang-format off
#define NAMED_THUNK(name)                                                                                    \
  ".globl " #name "\n"                                                                                       \
  ".type " #name ", @function\n"                                                                             \
  ".balign " NUMBER(THUNK_BYTES) "\n"                                                                        \
  #name ": THUNK .Lnext\n"                                                                                   \
  ".set .Lnext, .Lnext - 1\n"

__asm__(".pushsection .text\n"
        ".macro THUNK number\n"
        "  .balign " NUMBER(THUNK_BYTES) "\n"
        "  endbr64\n"
        "  movl $\\number, %r11d\n"
        "  jmp detour\n"
        ".endm\n"

        "detour:\n"
        "  .cfi_startproc\n"
        "  .irp name, r9, r8, rcx, rdx, rsi, rdi\n"
        "    pushq %\\name\n"
        "    .cfi_adjust_cfa_offset 8\n"
        "  .endr\n"
        "  subq $24, %rsp\n"
        "  .cfi_adjust_cfa_offset 24\n"
        "  movq %xmm0, (%rsp)\n"
        "  movq %xmm1, 8(%rsp)\n"
        "  movl %r11d, %edi\n"
        "  leaq 24(%rsp), %rsi\n"
        "  movq 72(%rsp), %rdx\n"
        "  call thunk_target@PLT\n"
        "  movq (%rsp), %xmm0\n"
        "  movq 8(%rsp), %xmm1\n"
        "  addq $24, %rsp\n"
        "  .cfi_adjust_cfa_offset -24\n"
        "  .irp name, rdi, rsi, rdx, rcx, r8, r9\n"
        "    popq %\\name\n"
        "    .cfi_adjust_cfa_offset -8\n"
        "  .endr\n"
        "  jmp *%rax\n"
        "  .cfi_endproc\n"

        ".set .Lnext, -1\n"
        LIBRARY_FUNCTIONS(NAMED_THUNK)

        ".globl thunk_pool\n"
        ".hidden thunk_pool\n"
        ".balign " NUMBER(THUNK_BYTES) "\n"
        "thunk_pool:\n"
        ".set .Lnext, 0\n"
        ".rept " NUMBER(THUNK_COUNT) "\n"
        "  THUNK .Lnext\n"
        "  .set .Lnext, .Lnext + 1\n"
        ".endr\n"
        ".popsection\n");
// clang-format on
