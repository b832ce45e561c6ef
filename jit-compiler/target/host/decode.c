/* Tells the instructions of x86-64 code from bytes that only look like one, such as part of an offset. */
#include "target/target.h"
#include <llvm-c/Disassembler.h>
#include <llvm-c/Target.h>
#include <pthread.h>

static LLVMDisasmContextRef decoder;

static void create_decoder(void) {
  kfjit_initialize_targets();
  LLVMInitializeNativeDisassembler();
  decoder = LLVMCreateDisasm("x86_64-pc-linux-gnu", NULL, 0, NULL, NULL);
}

const unsigned char *kfjit_skip_instructions(const unsigned char *start, const unsigned char *goal,
                                             const unsigned char *end) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, create_decoder);
  while (start < goal) {
    char text[1];
    size_t size =
        decoder ? LLVMDisasmInstruction(decoder, (uint8_t *)start, end - start, 0, text, sizeof text) : 0;
    if (!size) return NULL;
    start += size;
  }
  return start;
}
