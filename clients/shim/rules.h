/* What a call of the driver means for launches that are held back. */
#ifndef KFUSE_SHIM_RULES_H
#define KFUSE_SHIM_RULES_H

#include <stdbool.h>

typedef enum effect {
  OBSERVES,     /* may see or follow their work; so does every call that is not listed */
  HARMLESS,     /* only asks or loads */
  SHARES,       /* may let the host or another process see device memory */
  FREES,        /* in a version that has no hook */
  CAPTURES,     /* starts a stream capture, which kfuse's own allocations and waits would break */
  ENDS_CONTEXT, /* may destroy a context */
  OPENS_TABLE   /* gives out private entry points */
} effect;

effect effect_of(const char *function);
/* Whether `library` is known to queue no work through the private table with this id. */
bool is_known_table(const unsigned char id[16], const char *library);

bool starts_with(const char *text, const char *start);
/* The file name, without folders, of the loaded object that holds the address; "" if none does. */
const char *object_at(const void *address);

#endif
