/* Runs the passes. */
#ifndef KFUSE_JIT_PASSES_PIPELINE_H
#define KFUSE_JIT_PASSES_PIPELINE_H

#include "passes/passes.h"

/* With an empty module, or with `ir`, which is what an earlier pass has dumped. */
lowering *lowering_begin(kfjit *jit, const kfjit_options *options, const region *r, const kernel *of,
                         const char *ir);
/* Takes a lowering. The scope does this anyway, but a long region would keep a module for each kernel until
 * then. */
void lowering_end(void *context);

/* Runs the passes that shape the code, and returns its bitcode. */
kfjit_code shape_kernel(lowering *k);
/* Runs the rest on that, which takes far longer and may be left to another run of the compiler. */
LLVMModuleRef finish_kernel(kfjit *jit, const kfjit_options *options, kfjit_code shaped);
/* Runs those that commas separate in `names`. */
void run_passes_by_name(lowering *k, const char *names);
/* The IR, in the scope's memory. */
const char *print_lowering(lowering *k);

#endif
