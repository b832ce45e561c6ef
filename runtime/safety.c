/* The launches of one kernel and shape are watched for a few turns, to see which integers move and how. A
 * proof for ranges of those is then made in the background. It speaks of bytes from each pointer, so each
 * later launch is checked against the allocations that its own pointers lie in at that time. */
#include "safety.h"

#include "counters.h"
#include <sys/param.h>

enum { WATCHED_LAUNCHES = 8, MOST_PROOFS = 8 };

/* Shared by a history and the job that makes it. */
typedef struct proof {
  _Atomic int owners;
  _Atomic enum { PROOF_PENDING, PROOF_MADE, PROOF_FAILED } state;
  kfjit_leeway *leeway;
  uint64_t *values; /* of the launch that it was made for */
} proof;

typedef struct trend {
  int64_t least, most, latest, step;
  bool has_risen, has_fallen;
} trend;

typedef struct history {
  kfjit_launch launch;
  uint64_t signature;
  int watched, proofs;
  proof *proof;
  trend trends[]; /* for each field, over the launches watched */
} history;

typedef struct proof_job {
  pool_job job;
  recording recording;
  proof *proof;
} proof_job;

static void release_proof(proof *it) {
  if (!it || --it->owners) return;
  free(it->leeway);
  free(it->values);
  free(it);
}

static void forget(history **slot) {
  if (*slot) release_proof((*slot)->proof);
  free(*slot);
  *slot = NULL;
}

void safety_destroy(safety *self) {
  for (int i = 0; i < SAFETY_SLOTS; i++) forget(&self->slots[i]);
}

static int64_t as_signed(uint64_t bits, uint32_t size) {
  return (int64_t)(bits << (64 - 8 * size)) >> (64 - 8 * size);
}

/* The first and last byte of the pointer's allocation, from it; an empty range if there is none. */
static kfjit_leeway room_around(kf_device *device, const kfjit_field *field, uint64_t pointer) {
  uint64_t base = pointer, size = field->extent;
  if (field->kind == KFJIT_POINTER && !allocations_find_extent(device, pointer, &base, &size))
    base = pointer, size = 0;
  return (kfjit_leeway){.low = (int64_t)(base - pointer), .high = (int64_t)(base + size - 1 - pointer)};
}

static bool is_covered(kf_device *device, const kfjit_field *field, const kfjit_leeway *allowed,
                       uint64_t value, uint64_t proved_for) {
  if (!allowed->matters) return true;
  if (field->kind == KFJIT_FLOAT) return value == proved_for;
  if (field->kind == KFJIT_INTEGER)
    return allowed->low <= as_signed(value, field->size) && as_signed(value, field->size) <= allowed->high;
  if (!value != !proved_for) return false;
  if (!allowed->alignment) return true;
  kfjit_leeway room = room_around(device, field, value);
  return value % allowed->alignment == 0 && room.low <= allowed->low && allowed->high <= room.high;
}

static bool covers(kf_device *device, const proof *made, const recording *record) {
  const kfjit_kernel *kernel = LAST(record->launches)->kernel;
  for (uint32_t i = 0; i < kernel->field_count; i++)
    if (!is_covered(device, &kernel->fields[i], &made->leeway[i],
                    recording_value(record, record->launches.count - 1, i), made->values[i]))
      return false;
  return true;
}

static void watch(history *past, const recording *record) {
  const kfjit_kernel *kernel = past->launch.kernel;
  for (uint32_t i = 0; i < kernel->field_count; i++) {
    trend *it = &past->trends[i];
    int64_t now = as_signed(recording_value(record, record->launches.count - 1, i), kernel->fields[i].size);
    if (!past->watched) *it = (trend){.least = now, .most = now, .latest = now};
    if (now != it->latest) it->step = (int64_t)((uint64_t)now - (uint64_t)it->latest);
    it->has_risen |= now > it->latest, it->has_fallen |= now < it->latest;
    it->least = MIN(it->least, now), it->most = MAX(it->most, now), it->latest = now;
  }
  past->watched++;
}

static void make_proof(kf_device *device, pool_job *job) {
  proof *wanted = ((proof_job *)job)->proof;
  const kfjit_launch *launch = ((proof_job *)job)->recording.launches.at;
  wanted->state = succeeded(kfjit_prove_safe(device->jit, launch, wanted->values, wanted->leeway))
                      ? PROOF_MADE
                      : PROOF_FAILED;
}

static void release_modules(pool_job *job) { recording_release_modules(&((proof_job *)job)->recording); }

static void free_parts(pool_job *job) {
  recording_free(&((proof_job *)job)->recording);
  release_proof(((proof_job *)job)->proof);
}

static proof *pose_question(kf_device *device, const history *past, const recording *record) {
  const kfjit_kernel *kernel = past->launch.kernel;
  proof *it = calloc(1, sizeof *it);
  if (!it) return NULL;
  it->owners = 1;
  it->leeway = calloc(kernel->field_count + 1, sizeof *it->leeway);
  it->values = calloc(kernel->field_count + 1, sizeof *it->values);
  if (!it->leeway || !it->values) {
    release_proof(it);
    return NULL;
  }
  for (uint32_t i = 0; i < kernel->field_count; i++) {
    const trend *seen = &past->trends[i];
    it->values[i] = recording_value(record, record->launches.count - 1, i);
    if (kernel->fields[i].kind >= KFJIT_POINTER)
      it->leeway[i] = room_around(device, &kernel->fields[i], it->values[i]);
    else if (may_be_counter(kernel, i))
      it->leeway[i] = (kfjit_leeway){.low = seen->least,
                                     .high = seen->most,
                                     .growth = seen->has_risen != seen->has_fallen ? seen->step : 0};
    else
      it->leeway[i] = (kfjit_leeway){.low = seen->latest, .high = seen->latest};
  }
  return it;
}

static bool add_job(kf_device *device, proof_job *job) {
  LOCKED(&pool_lock);
  return !pool_is_closed(device) && pool_add(device, LANE_READS, &job->job);
}

/* Under KFUSE_POLICY=always nothing is left to the background. */
static void ask_for_proof(kf_device *device, history *past, const recording *record) {
  release_proof(past->proof);
  past->proofs++, past->watched = 0;
  proof_job *job = (past->proof = pose_question(device, past, record)) ? calloc(1, sizeof *job) : NULL;
  if (!job) return;
  past->proof->owners++;
  *job = (proof_job){.job = {.run = make_proof, .let_go = release_modules, .free_parts = free_parts},
                     .proof = past->proof};
  recording latest = {0};
  bool is_ready =
      succeeded(recording_append(&latest, record, record->launches.count - 1, record->launches.count)) &&
      succeeded(recording_keep(&job->recording, &latest));
  recording_free(&latest);
  if (is_ready && device->settings.always) make_proof(device, &job->job);
  if (!is_ready || device->settings.always || !add_job(device, job)) pool_destroy_job(&job->job);
}

static history *history_of(safety *self, const kfjit_launch *launch) {
  uint64_t signature = launch_signature(launch);
  history **slot = &self->slots[signature % SAFETY_SLOTS];
  kfjit_launch shape = *launch;
  shape.first_value = 0;
  if (*slot && (*slot)->signature == signature && memcmp(&(*slot)->launch, &shape, sizeof shape) == 0)
    return *slot;
  forget(slot);
  if ((*slot = calloc(1, sizeof **slot + launch->kernel->field_count * sizeof(trend))))
    (*slot)->launch = shape, (*slot)->signature = signature;
  return *slot;
}

bool is_latest_launch_safe(kf_device *device, safety *self, const recording *record) {
  history *past = history_of(self, LAST(record->launches));
  if (!past || (past->proof && past->proof->state != PROOF_MADE)) return false;
  if (past->proof && covers(device, past->proof, record)) return true;
  if (past->proofs < MOST_PROOFS) watch(past, record);
  if (past->watched == WATCHED_LAUNCHES) ask_for_proof(device, past, record);
  return false;
}
