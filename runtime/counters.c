#include "counters.h"

/* The colours of a sweep, the stages of a Runge-Kutta step and the faces of a box stay below this. */
enum { FEWEST_COUNTER_VALUES = 7 };

kf_status counters_create(counters *self, const recording *record) {
  self->seen = calloc(record->values.count + 1, sizeof *self->seen);
  self->is_counter = calloc(record->values.count + 1, sizeof *self->is_counter);
  return self->seen && self->is_counter ? KF_OK : kf_out_of_memory();
}

void counters_destroy(counters *self) {
  free(self->seen);
  free(self->is_counter);
}

uint64_t counters_observe(counters *self, const recording *record, bool learns) {
  uint64_t structure = 0;
  EACH (launch, record->launches)
    for (uint32_t field = 0, value = launch->first_value; field < launch->kernel->field_count;
         field++, value++) {
      if (self->is_counter[value] || !may_be_counter(launch->kernel, field)) continue;
      uint64_t hash = mix_number(value, record->values.at[value]);
      if (learns) self->seen[value] |= (uint64_t)1 << hash % 64;
      self->is_counter[value] = __builtin_popcountll(self->seen[value]) >= FEWEST_COUNTER_VALUES;
      if (!self->is_counter[value]) structure += hash;
    }
  return structure;
}
