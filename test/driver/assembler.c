/* A stand-in for the driver's PTX compiler. A cubin is an ELF magic number and then the PTX.
 *
 * If STAND_IN_STUCK names a file, a compilation creates that and then never ends. Like the real library, this
 * one aborts the process if it is still at work after its destructors have run. */
#include "stand_in.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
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

int nvPTXCompilerCreate(char **cubin, size_t size, const char *ptx) {
  return asprintf(cubin, ELFMAG "%.*s", (int)size, ptx) < 0;
}

int nvPTXCompilerCompile(const char *cubin, int count, const char *const *options) {
  const char *marker = getenv("STAND_IN_STUCK");
  if (!marker) return !stand_in_assemble(cubin + SELFMAG);
  is_stuck = true;
  close(creat(marker, 0600));
  while (!is_destroyed) continue;
  abort();
}

int nvPTXCompilerGetCompiledProgramSize(const char *cubin, size_t *size) {
  *size = strlen(cubin);
  return 0;
}

int nvPTXCompilerGetCompiledProgram(const char *cubin, void *copy) {
  memcpy(copy, cubin, strlen(cubin)); // NOLINT(bugprone-not-null-terminated-result): its size says so
  return 0;
}

int nvPTXCompilerDestroy(char **cubin) {
  free(*cubin);
  return 0;
}
