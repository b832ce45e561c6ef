/* Each command takes its own arguments, with "kfuse NAME" first, and returns the exit status. */
#ifndef KFUSE_TOOL_COMMANDS_H
#define KFUSE_TOOL_COMMANDS_H

#include <argp.h>
#include <jansson.h>
#include <kfuse/kfuse.h>

int cc_command(int argc, char **argv);
int run_command(int argc, char **argv);
int explain_command(int argc, char **argv);
int bench_command(int argc, char **argv);
int exec_command(int argc, char **argv);
int compare_command(int argc, char **argv);
int info_command(int argc, char **argv);

enum { OPTION_DEVICE = 256, OPTION_SOURCE, OPTION_SAVE, OPTION_JSON, OPTION_DOT, OPTION_NO_FUSION };
// clang-format off
#define DEVICE_OPTION {"device", OPTION_DEVICE, "NAME", 0, "host, cuda or cuda:N (default: the best)", 0}
#define SOURCE_OPTION {"source", OPTION_SOURCE, "FILE", 0, "take the kernels from FILE, not the job's source", 0}
#define JSON_OPTION {"json", OPTION_JSON, NULL, 0, "print JSON", 0}
// clang-format on

typedef struct options {
  const char *device, *source, *save;
  bool json, dot, no_fusion;
  char **jobs;
  int job_count;
} options;

/* Exits with a usage message unless there is a job, and at most `most_jobs`; or none, if that is 0. */
options parse_options(int argc, char **argv, const struct argp_option *accepted, int most_jobs,
                      const char *about);
/* For the commands that run a program: parses it and its arguments into a `char **`, and the shim's options.
 */
extern const struct argp program_arguments;
/* Sets the environment so that programs start with the shim. */
KF_MUST_USE kf_status preload_shim(void);
/* Takes `value`, which is NULL if memory ran out. */
KF_MUST_USE kf_status print_json(json_t *value);
/* Prints and frees a failure, closes the device if there is one, and gives the exit status. */
int conclude(kf_status status, kf_device *device);

#endif
