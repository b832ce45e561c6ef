#ifndef KFUSE_TOOL_DIFFERENCE_H
#define KFUSE_TOOL_DIFFERENCE_H

#include "job.h"

/* The largest difference between two copies of a buffer, relative to the largest magnitude in it. It is 0
 * only if the bits are the same, NaN payloads aside, and at most 2. */
double relative_difference(const job_buffer *buffer, const void *left, const void *right);

#endif
