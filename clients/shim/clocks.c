/* Reading a clock observes the work, so any wait that was put off is made up for first. That takes another
 * thread, and so would add to a short time. A timed loop has as many waits between each two readings, so the
 * last of them is kept. */
#include "clocks.h"

#include "held.h"
#include "objects.h"
#include <errno.h>
#include <stdatomic.h>

static atomic_uint waits_since_reading, waits_between_readings;

void clocks_note_reading(const void *caller) {
  if ((!waits_since_reading && !is_unsettled()) || inside_shim || is_foreign_to_program(caller)) return;
  unsigned waits = atomic_exchange(&waits_since_reading, 0);
  if (waits) waits_between_readings = waits;
  int error = errno;
  settle_from_afar();
  errno = error;
}

bool clocks_note_wait(void) { return ++waits_since_reading == waits_between_readings; }
