/* A finished trial is kept on disk, so that the next process takes the winner from its first turns and loads
 * no plan that has lost. It is found by the stretch's shapes and structure, and only speed rests on it. */
#include "program.h"

void verdict_restore(kf_device *device, program *self, const plan_query *query) {
  const uint64_t kind[] = {self->structure, self->routine->request.in_background};
  self->verdict_key = hash_more(plan_key(query), kind, sizeof kind);
  kfjit_code saved;
  if (!disk_cache_read(&device->disk, self->verdict_key, &saved)) return;
  if (saved.size == sizeof self->trial) memcpy(&self->trial, saved.bytes, saved.size);
  free(saved.bytes);
}

void verdict_save(kf_device *device, const program *self) {
  trial finished = self->trial;
  for (way how = 0; how < WAY_COUNT; how++) finished.ways[how].started = finished.ways[how].finished;
  if (self->has_searched_disk) background_write(device, self->verdict_key, &finished, sizeof finished);
}
