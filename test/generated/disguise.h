/* What the runner shares with disguise.c, which it loads as the plugin "disguise". */
#ifndef KFUSE_TEST_DISGUISE_H
#define KFUSE_TEST_DISGUISE_H

#include <stdint.h>

typedef struct disguise_controls {
  const char *plugin;      /* the file of the real one */
  uint32_t processors;     /* the device claims to be a GPU with so many */
  _Atomic int spills_left; /* so many of the next fused kernels are said to spill */
} disguise_controls;

extern disguise_controls disguise;

#endif
