/* Takes a fused kernel from its shaped IR to code that the device can load. */
#ifndef KFUSE_RUNTIME_CACHE_STAGES_H
#define KFUSE_RUNTIME_CACHE_STAGES_H

#include "cache/code.h"

/* Makes sure that the code is loaded or ready to be, from whichever stage the disk has. */
bool code_prepare(const code_client *client, kfjit_key key, kfjit_resources *resources);
/* The same for a planner, which adds what that does not find. */
kfjit_code_store code_store(code_client *client);
/* Lists the code as unfinished, until code_prepare has seen to it. False if it already was, or cannot be. */
bool code_expect(kf_device *device, kfjit_key key);

#endif
