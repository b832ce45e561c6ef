#ifndef KFUSE_SHIM_INTERPOSE_H
#define KFUSE_SHIM_INTERPOSE_H

/* The name of a loaded object that reaches the driver without dlsym, or NULL. Under the shim's lock. */
const char *find_unseen_caller(void);

#endif
