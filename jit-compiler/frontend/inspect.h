/* Showing the front end's work, for kfuse-opt. Neither call may overlap another on the same kfjit. */
#ifndef KFUSE_JIT_FRONTEND_INSPECT_H
#define KFUSE_JIT_FRONTEND_INSPECT_H

#include "jit.h"
#include <stdio.h>

/* Reads a module, runs the passes of loading that commas separate in `names`, and prints the IR. */
KF_MUST_USE kf_status kfjit_print_after(kfjit *jit, const char *image, size_t size, const char *names,
                                        FILE *out);
/* The kernel's normal form, or why it has none. */
KF_MUST_USE kf_status kfjit_print_body(kfjit *jit, const kfjit_kernel *kernel, FILE *out);

#endif
