/* A stand-in for the driver's PTX compiler. A cubin is an ELF header and then the PTX.
 *
 * If STAND_IN_STUCK names a file, a compilation creates that and then never ends. Like the real library, this
 * one aborts the process if it is still at work after its destructors have run. */
#include "stand_in.h"

#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DESTRUCTOR_MICROSECONDS = 50000 };

static _Atomic bool is_stuck, is_destroyed;

static void destroy_library(void) {
  is_destroyed = true;
  if (is_stuck) usleep(DESTRUCTOR_MICROSECONDS);
}

__attribute__((constructor)) static void create_library(void) {
  if (atexit(destroy_library)) abort();
}

int nvPTXCompilerCreate(stand_in_cubin **cubin, size_t size, const char *ptx) {
  enum { REGISTERS_ATTRIBUTE = 0x82f04, STACK_ATTRIBUTE = 0x81204 };
  if (!(*cubin = calloc(1, sizeof **cubin + size + 1))) return 1;
  **cubin = (stand_in_cubin){
      .file = {.e_ident = ELFMAG, .e_shoff = offsetof(stand_in_cubin, section), .e_shnum = 1},
      .section = {.sh_type = SHT_LOPROC,
                  .sh_offset = offsetof(stand_in_cubin, attributes),
                  .sh_size = sizeof(*cubin)->attributes},
      .attributes = {REGISTERS_ATTRIBUTE, 0, STAND_IN_REGISTERS, STACK_ATTRIBUTE, 0, 0}};
  memcpy((*cubin)->ptx, ptx, size);
  return 0;
}

int nvPTXCompilerCompile(const stand_in_cubin *cubin, int count, const char *const *options) {
  const char *marker = getenv("STAND_IN_STUCK");
  if (!marker) return !stand_in_assemble(cubin->ptx);
  is_stuck = true;
  close(creat(marker, 0600));
  while (!is_destroyed) continue;
  abort();
}

int nvPTXCompilerGetCompiledProgramSize(const stand_in_cubin *cubin, size_t *size) {
  *size = sizeof *cubin + strlen(cubin->ptx);
  return 0;
}

int nvPTXCompilerGetCompiledProgram(const stand_in_cubin *cubin, void *copy) {
  memcpy(copy, cubin, sizeof *cubin + strlen(cubin->ptx));
  return 0;
}

int nvPTXCompilerDestroy(stand_in_cubin **cubin) {
  free(*cubin);
  return 0;
}
