#include "context.h"

#include <link.h>
#include <string.h>
#include <xxhash.h>

static kfjit_key hash(const void *bytes, size_t size, kfjit_key before) {
  XXH128_hash_t result = XXH3_128bits_withSeed(bytes, size, before.low);
  return (kfjit_key){result.low64, result.high64 ^ before.high};
}

/* Among the library's notes is the build ID, the linker's hash of all its code. */
static int hash_own_notes(struct dl_phdr_info *library, size_t size, void *result) {
  (void)size;
  kfjit_key key = {0};
  bool own = false;
  for (const ElfW(Phdr) *part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; part++) {
    uintptr_t start = library->dlpi_addr + part->p_vaddr;
    own |= part->p_type == PT_LOAD && (uintptr_t)hash_own_notes - start < part->p_memsz;
    if (part->p_type == PT_NOTE) key = hash((const void *)start, part->p_memsz, key);
  }
  if (own) *(kfjit_key *)result = key;
  return own;
}

/* Computers with different processors may share a home folder, and so a cache. */
kfjit_key kfjit_build_key(const kfjit *jit) {
  kfjit_key key = {0};
  dl_iterate_phdr(hash_own_notes, &key);
  key = hash(jit->processor.name, strlen(jit->processor.name), key);
  return hash(jit->processor.features, strlen(jit->processor.features), key);
}
