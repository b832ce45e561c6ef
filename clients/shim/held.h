/* The launches that the shim holds back: an automatic queue over the default stream of one context. */
#ifndef KFUSE_SHIM_HELD_H
#define KFUSE_SHIM_HELD_H

#include "application/catalog.h"

/* Set while this thread is in the shim, whose own calls of the loader pass through. */
extern _Thread_local bool inside_shim;

bool shim_enter(void);
void shim_leave(const bool *entered);
/* Holds the shim's one lock, which all of its state is under, to the end of the block. */
#define IN_SHIM __attribute__((cleanup(shim_leave), unused)) bool entered_ = shim_enter()

/* These take the lock themselves, and only if there is something to do. */

/* Gives the device all that is held, and makes up for any wait that was put off. */
void settle(void);
/* Settles, and holds nothing back from now on. */
void stop_holding(const char *who, const char *reason);
/* Settles, and puts off no wait from now on. */
void keep_waits(const char *function);
/* Settles, and lets go of the context. */
void leave_context(void);

/* Around the driver's own wait, which covers what is not held. Held work stays held if the host cannot see
 * its results. The second gives the wait's result, or the failure of a launch that had been held. */
void before_wait(void);
CUresult after_wait(CUresult result);

/* The caller holds the lock for the rest. */

void settle_locked(void);
/* The queue, if work in the current context may be held now; else NULL. */
kf_queue *held_queue(void);
/* Its device is NULL until held_queue has given a queue. */
catalog *held_catalog(void);
/* Notes that the queue took work, and whether the host could see what that reads or writes. */
void note_held(bool visible);
/* Frees the memory in stream order once the held work has gone out. False if none is held. */
bool free_later(CUdeviceptr address, size_t size);
/* Settles, and releases kfuse's own memory. False if that could not have made room. */
bool make_room(void);

#endif
