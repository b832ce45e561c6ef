/* kfuse cc: the command line. */
#include "cc.h"
#include "commands.h"
#include "support/file.h"
#include "support/status.h"
#include <stdlib.h>
#include <string.h>

enum { OLDEST_GPU = 75 };
enum { OPTION_ARCHITECTURE = 256, OPTION_STANDARD, OPTION_FAST_MATH };

typedef struct request {
  cc_options options;
  const char **folders, **macros; /* in one allocation */
  const char *source, *output;
} request;

static error_t parse_option(int key, char *argument, struct argp_state *state) {
  request *input = state->input;
  cc_options *chosen = &input->options;
  char *end = NULL;
  switch (key) {
  case 'o': input->output = argument; return 0;
  case 'S': chosen->text = true; return 0;
  case OPTION_FAST_MATH: chosen->fast_math = true; return 0;
  case OPTION_ARCHITECTURE:
    if (strncmp(argument, "sm_", 3) == 0) chosen->compute_capability = strtoul(argument + 3, &end, 10);
    if (!end || *end || chosen->compute_capability < OLDEST_GPU)
      argp_error(state, "--arch takes sm_75 or later, not '%s'", argument);
    return 0;
  case 'D':
    if (strpbrk(argument, "\r\n")) argp_error(state, "a macro must be one line");
    input->macros[chosen->macro_count++] = argument;
    return 0;
  case 'I': input->folders[chosen->folder_count++] = argument; return 0;
  case OPTION_STANDARD: chosen->standard = argument; return 0;
  case ARGP_KEY_ARG:
    if (input->source) argp_error(state, "unexpected argument '%s'", argument);
    input->source = argument;
    return 0;
  case ARGP_KEY_END:
    if (!input->source || !input->output) argp_error(state, "name a source file, and an output with -o");
    return 0;
  default: return ARGP_ERR_UNKNOWN;
  }
}

int cc_command(int argc, char **argv) {
  static const struct argp_option accepted[] = {
      {NULL, 'o', "FILE", 0, "write to FILE; - is the standard output", 0},
      {NULL, 'S', NULL, 0, "write textual IR instead of bitcode", 0},
      {NULL, 'I', "FOLDER", 0, "look for headers in FOLDER", 0},
      {NULL, 'D', "NAME[=VALUE]", 0, "define a macro", 0},
      {"arch", OPTION_ARCHITECTURE, "sm_NN", 0, "the oldest GPU to support (default: sm_75)", 0},
      {"std", OPTION_STANDARD, "c++NN", 0, "the language standard (default: c++17)", 0},
      {"use_fast_math", OPTION_FAST_MATH, NULL, 0, "approximate and flush to zero, as nvcc's flag does", 0},
      {"ffast-math", 0, NULL, OPTION_ALIAS, NULL, 0},
      {0}};
  static const struct argp command = {.options = accepted,
                                      .parser = parse_option,
                                      .args_doc = "SOURCE",
                                      .doc =
                                          "Compile CUDA C++ to bitcode, or to PTX if only nvcc accepts it."};
  request input = {.options.compute_capability = OLDEST_GPU,
                   .folders = (const char **)calloc(2 * (size_t)argc, sizeof(char *))};
  input.options.folders = input.folders;
  input.options.macros = input.macros = input.folders ? input.folders + argc : NULL;
  void *image = NULL;
  size_t size = 0;
  kf_status status = !input.folders || argp_parse(&command, argc, argv, ARGP_LONG_ONLY, NULL, &input)
                         ? kf_out_of_memory()
                         : cc_compile(input.source, &input.options, &image, &size);
  if (!status && strcmp(input.output, "-") == 0)
    fwrite(image, 1, size, stdout);
  else if (!status)
    status = kf_write_file(input.output, image, size);
  free(image);
  free((void *)input.folders);
  return conclude(status, NULL);
}
