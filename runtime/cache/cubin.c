/* A cubin is an ELF file. Its `.nv.info` sections list attributes, as `nvdisasm` shows them: each is a
 * format, a name, and two bytes that hold either its value or the size of the value that follows. */
#include "cache/cubin.h"

#include <elf.h>
#include <string.h>

enum { SHT_CUDA_INFO = SHT_LOPROC, EIFMT_SVAL = 4, EIATTR_MIN_STACK_SIZE = 0x12, EIATTR_REGCOUNT = 0x2f };

typedef struct attribute {
  uint8_t format, name;
  uint16_t size;
} attribute;

typedef struct function_value {
  uint32_t symbol, value;
} function_value;

typedef struct span {
  const char *bytes;
  uint64_t size;
} span;

static bool read_at(span from, uint64_t offset, void *to, size_t size) {
  if (offset > from.size || size > from.size - offset) return false;
  memcpy(to, from.bytes + offset, size);
  return true;
}

/* Raises `largest` to each value of that name, and says whether there was one. */
static bool find_in_section(span section, uint8_t name, uint32_t *largest) {
  bool is_found = false;
  attribute it;
  for (uint64_t at = 0; read_at(section, at, &it, sizeof it); at += it.format == EIFMT_SVAL ? it.size : 0) {
    at += sizeof it;
    function_value stated;
    if (it.format != EIFMT_SVAL || it.name != name || it.size != sizeof stated ||
        !read_at(section, at, &stated, sizeof stated))
      continue;
    is_found = true;
    if (stated.value > *largest) *largest = stated.value;
  }
  return is_found;
}

static bool find(span cubin, uint8_t name, uint32_t *largest) {
  Elf64_Ehdr file;
  Elf64_Shdr section;
  if (!read_at(cubin, 0, &file, sizeof file) || memcmp(file.e_ident, ELFMAG, SELFMAG) != 0) return false;
  bool is_found = false;
  *largest = 0;
  for (uint64_t i = 0; i < file.e_shnum; i++) {
    if (!read_at(cubin, file.e_shoff + i * file.e_shentsize, &section, sizeof section)) return false;
    if (section.sh_type != SHT_CUDA_INFO) continue;
    if (section.sh_offset > cubin.size || section.sh_size > cubin.size - section.sh_offset) return false;
    is_found |= find_in_section((span){cubin.bytes + section.sh_offset, section.sh_size}, name, largest);
  }
  return is_found;
}

bool cubin_resources(const void *cubin, size_t size, kfjit_resources *resources) {
  span whole = {.bytes = cubin, .size = size};
  return find(whole, EIATTR_REGCOUNT, &resources->registers) &&
         find(whole, EIATTR_MIN_STACK_SIZE, &resources->local_bytes);
}
