/* A job file, read and checked as far as is possible without its kernels. docs/jobs.md has the format. */
#ifndef KFUSE_TOOL_JOB_H
#define KFUSE_TOOL_JOB_H

#include "support/list.h"
#include <jansson.h>
#include <kfuse/launch.h>

typedef struct element_type {
  const char *name;
  uint32_t size;
  enum { UNSIGNED, SIGNED, IEEE_FLOAT, BRAIN_FLOAT } encoding;
} element_type;

typedef struct job_buffer {
  const char *name;
  const element_type *type;
  size_t count, bytes;
  bool scratch;
  char *memory; /* once loaded */
} job_buffer;

typedef struct job_launch {
  char *where; /* "launches[2].launches[0]" */
  const char *kernel_name;
  kf_range range;
  json_t *arguments;
  kf_kernel *kernel;         /* once loaded */
  unsigned char *parameters; /* once loaded */
} job_launch;

/* Indices into a job's launches, with repeats written out. */
typedef LIST(uint32_t) launch_order;

typedef struct job {
  json_t *document; /* owns the names */
  const char *source;
  LIST(job_buffer) buffers;
  LIST(job_launch) launches;
  launch_order setup, order;
} job;

/* Call job_clear afterwards, also on failure. */
KF_MUST_USE kf_status job_parse(const char *text, size_t size, job *parsed);
void job_clear(job *parsed);

/* In arguments.c: fills the launch's zeroed parameter block. The buffers must have their memory. */
KF_MUST_USE kf_status job_pack_arguments(const job *parsed, const job_launch *launch, const kf_layout *layout,
                                         unsigned char *block);
/* Accepts 1e6 and 256.0 too, as other programs write them. */
bool json_whole_number(const json_t *value, json_int_t *number);

#endif
