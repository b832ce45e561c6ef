/* Entry points that stand in for functions of any signature: dlsym, dlopen, and a pool for the driver's. */
#ifndef KFUSE_SHIM_THUNKS_H
#define KFUSE_SHIM_THUNKS_H

#define THUNK_DLSYM (-1)
#define THUNK_DLOPEN (-2)
#define THUNK_COUNT 4096
#define THUNK_BYTES 16

extern char thunk_pool[THUNK_COUNT][THUNK_BYTES];

/* Every thunk calls this with its integer argument registers, which it may change, and then jumps to the
 * result. That function sees the original caller, which the loader needs for RUNPATH and RTLD_NEXT. */
void *thunk_target(int number, void **arguments, const void *caller);

#endif
