#include "commands.h"

#include "support/status.h"
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

static const struct {
  const char *name;
  int (*run)(int argc, char **argv);
  const char *about;
} commands[] = {
    {"cc", cc_command, "compile CUDA C++ to bitcode"},
    {"run", run_command, "run a job file"},
    {"explain", explain_command, "show how a job fuses, and why not further"},
    {"bench", bench_command, "check and time jobs, fused and unfused"},
    {"exec", exec_command, "run a CUDA program with its launches fused"},
    {"compare", compare_command, "check and time a CUDA program, plain and fused"},
    {"info", info_command, "list the devices"},
};

typedef struct parser {
  options options;
  int most_jobs;
} parser;

static error_t parse_option(int key, char *argument, struct argp_state *state) {
  parser *input = state->input;
  options *chosen = &input->options;
  switch (key) {
  case OPTION_DEVICE: chosen->device = argument; return 0;
  case OPTION_SOURCE: chosen->source = argument; return 0;
  case OPTION_SAVE: chosen->save = argument; return 0;
  case OPTION_JSON: chosen->json = true; return 0;
  case OPTION_DOT: chosen->dot = true; return 0;
  case OPTION_NO_FUSION: chosen->no_fusion = true; return 0;
  case ARGP_KEY_ARGS:
    chosen->jobs = state->argv + state->next;
    chosen->job_count = state->argc - state->next;
    if (chosen->job_count > input->most_jobs)
      argp_error(state, "unexpected argument '%s'", chosen->jobs[input->most_jobs]);
    return 0;
  case ARGP_KEY_NO_ARGS:
    if (input->most_jobs) argp_error(state, "name a job file");
    return 0;
  default: return ARGP_ERR_UNKNOWN;
  }
}

options parse_options(int argc, char **argv, const struct argp_option *accepted, int most_jobs,
                      const char *about) {
  parser input = {.most_jobs = most_jobs};
  const char *usage = most_jobs > 1 ? "JOB..." : most_jobs ? "JOB" : NULL;
  struct argp command = {.options = accepted, .parser = parse_option, .args_doc = usage, .doc = about};
  if (argp_parse(&command, argc, argv, 0, NULL, &input)) exit(EXIT_USAGE);
  return input.options;
}

kf_status print_json(json_t *value) {
  if (!value) return kf_fail(KF_INTERNAL, "cannot make JSON: a name is not UTF-8, or memory ran out");
  json_dumpf(value, stdout, JSON_REAL_PRECISION(6));
  putchar('\n');
  json_decref(value);
  return KF_OK;
}

static void print_usage(FILE *to) {
  fputs("Usage: kfuse COMMAND [ARGUMENT...]\n\n", to);
  for (size_t i = 0; i < KF_COUNT(commands); i++)
    fprintf(to, "  %-9s%s\n", commands[i].name, commands[i].about);
  fputs("\n`kfuse COMMAND --help` lists a command's options, and `kfuse --version` prints the version.\n",
        to);
}

int main(int argc, char **argv) {
  argp_err_exit_status = EXIT_USAGE;
  const char *wanted = argc > 1 ? argv[1] : "";
  for (size_t i = 0; i < KF_COUNT(commands); i++) {
    if (strcmp(wanted, commands[i].name) != 0) continue;
    static char name[32];
    (void)snprintf(name, sizeof name, "kfuse %s", wanted);
    argv[1] = name;
    return commands[i].run(argc - 1, argv + 1);
  }
  if (strcmp(wanted, "--version") == 0) {
    printf("kfuse %s\n", kf_version());
  } else if (strcmp(wanted, "--help") == 0 || strcmp(wanted, "-h") == 0) {
    print_usage(stdout);
  } else {
    if (*wanted) fprintf(stderr, "kfuse: there is no command '%s'\n", wanted);
    print_usage(stderr);
    return EXIT_USAGE;
  }
  return conclude(KF_OK, NULL);
}
