/* The options of ptxas that turn contraction off. They are no part of PTX, so whoever knows them puts them in
 * a comment: nvcc -fmad=false, say, closes its own instructions, but not those in cuda_fp16.h's inline PTX.
 */
#include "frontend/contraction/contraction.h"
#include <kfuse/module.h>

bool contraction_is_enabled(const char *text, size_t size) {
  static const struct {
    const char *names, *value;
  } disabling[] = {
      {"fmad", "false"}, {"O opt-level", "0"}, {"Ofc Ofast-compile", "max"}, {"g device-debug", NULL}};
  const char *options = memmem(text, size, KF_PTXAS_OPTIONS, strlen(KF_PTXAS_OPTIONS));
  if (!options) return true;
  options += strlen(KF_PTXAS_OPTIONS);
  char *rest = scope_format("%.*s", (int)(text + size - options), options);
  rest[strcspn(rest, "\r\n")] = 0;
  bool disabled[KF_COUNT(disabling)] = {0}, enabled = true;
  const char *name = "";
  for (const char *word; (word = strtok_r(NULL, " =,", &rest));) {
    const char *value = *word == '-' ? NULL : word;
    if (!value) name = word + strspn(word, "-");
    if (!value && *name == 'O' && strspn(name + 1, "0123")) value = name + 1, name = "O";
    for (size_t i = 0; i < KF_COUNT(disabling); i++)
      if (ir_name_in(name, disabling[i].names))
        disabled[i] = !disabling[i].value || (value && !strcmp(value, disabling[i].value));
  }
  for (size_t i = 0; i < KF_COUNT(disabling); i++) enabled &= !disabled[i];
  return enabled;
}
