/* Reading kernels through the disk cache, in the background unless somebody waits for them. */
#ifndef KFUSE_RUNTIME_CACHE_READING_H
#define KFUSE_RUNTIME_CACHE_READING_H

#include "jit.h"
#include <kfuse/module.h>

/* A text that is unpacked at most once, and only if the disk cache lacks something. */
typedef struct shared_text shared_text;

/* NULL without memory. The packed bytes must be readable during this call and during reading_start. */
shared_text *shared_text_create(const kf_packed_ptx *packed);
void shared_text_release(shared_text *text);

/* The members that follow `is_done` may be used once it is set. */
typedef struct reading {
  _Atomic size_t references;
  shared_text *source;
  const char *symbol; /* NULL for the whole text */
  kfjit_key key;
  _Atomic bool is_done;
  kf_status failure;
  kfjit_module *module; /* with its hazards; the owner may take it */
  kfjit_code code;      /* of a whole text, if it has been compiled in the background */
  char symbol_storage[];
} reading;

/* The result is done if `waits` is set or the disk had it, and is NULL without memory. Calls for one source
 * take turns. */
reading *reading_start(kf_device *device, shared_text *text, const char *symbol, bool waits);
/* Takes NULL, and a reading that is not done. */
void reading_release(reading *it);
/* Whether a failure would only be repeated. */
bool reading_fails_for_good(const reading *it);

#endif
