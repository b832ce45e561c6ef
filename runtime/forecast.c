#include "forecast.h"

void forecast_open(forecast *self, const kfjit_launch *first) {
  self->slot =
      mix_number(mix_number(self->earlier[0], self->earlier[1]), launch_signature(first)) % FORECAST_SLOTS;
  self->expected = self->slots[self->slot].was_right ? self->slots[self->slot].program : NULL;
}

bool forecast_follows(forecast *self, const recording *record) {
  const recording *expected = self->expected ? &self->expected->routine->recording : NULL;
  int latest = record->launches.count - 1;
  if (!expected || latest >= expected->launches.count ||
      memcmp(&expected->launches.at[latest], LAST(record->launches), sizeof(kfjit_launch)) != 0)
    self->expected = NULL;
  return self->expected;
}

void forecast_close(forecast *self, program *actual) {
  self->slots[self->slot].was_right = actual && self->slots[self->slot].program == actual;
  self->slots[self->slot].program = actual;
  self->earlier[1] = self->earlier[0];
  self->earlier[0] = actual ? (uintptr_t)actual->routine : 0;
  self->expected = NULL;
}

void forecast_forget(forecast *self, const program *gone) {
  if (self->expected == gone) self->expected = NULL;
  for (size_t i = 0; i < FORECAST_SLOTS; i++)
    if (self->slots[i].program == gone) self->slots[i].program = NULL, self->slots[i].was_right = false;
}
