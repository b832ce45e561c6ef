#ifndef KFUSE_RUNTIME_REHEARSAL_H
#define KFUSE_RUNTIME_REHEARSAL_H

#include "program.h"

/* Ends the trial of a doubtful plan now, on stand-ins for its buffers. If that cannot be done, the plan is
 * out. */
void rehearse(kf_device *device, program *chosen);

#endif
