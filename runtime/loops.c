/* A loop is a run of launches whose kernels and shapes repeat. Each argument then has a period of its own, as
 * swapped pointers do, or has none, as a counter does. A turn is the least common multiple of those periods.
 *
 * The subtle part is that every cut must follow from the launches alone. A program that is held up, or that
 * kfuse joins a few launches late, must come to the same stretches as its earlier runs, or the cache would
 * miss. So a loop is cut at a phase that its launches choose, and launches with no period in sight are cut
 * where a hash of them is least. Periods beyond the window settle into recurring stretches that way too. */
#include "loops.h"

#include "counters.h"
#include <sys/param.h>

enum {
  WINDOW = KF_QUEUE_WINDOW,
  STRETCH = KF_QUEUE_STRETCH,
  LONGEST_ARGUMENT_PERIOD = 24, /* in turns */
  FEWEST_TURNS_FOR_COUNTER = 16 /* fewer are cheap to plan as they are, and may then fuse better */
};

typedef struct window {
  const recording *record;
  int first, count;
  uint64_t signatures[WINDOW];
} window;

/* Launches from `start` up to `end`, each like the one a period before it. */
typedef struct run {
  int start, end, period;
} run;

static run run_around(const window *seen, int at, int period) {
  const uint64_t *signatures = seen->signatures;
  int start = at, end = at;
  while (end + period < seen->count && signatures[end] == signatures[end + period]) end++;
  while (start > 0 && signatures[start - 1] == signatures[start - 1 + period]) start--;
  return (run){.start = start, .end = end + period, .period = period};
}

static void look_at(window *seen, const recording *record, int first) {
  seen->record = record, seen->first = first, seen->count = MIN(record->launches.count - first, WINDOW);
  for (int i = 0; i < seen->count; i++)
    seen->signatures[i] = launch_signature(&record->launches.at[first + i]);
}

/* An outer loop covers more than the one within it. A run repeats over half its length at least, so none can
 * hide between the places that are tried. */
static run longest_run(const window *seen, int shortest) {
  run best = {0};
  for (int period = 1; period <= seen->count / 2 && best.end - best.start < seen->count; period++)
    for (int at = 0; at + period < seen->count; at += shortest / 2) {
      run found = run_around(seen, at, period);
      int length = found.end - found.start;
      if (length >= MAX(2 * period, shortest) && length > best.end - best.start) best = found;
    }
  return best;
}

static int turns_of(run found) { return (found.end - found.start) / found.period; }

/* The period, in turns, of a field of the launch `at` within the turn; 0 for none. Only the later half
 * counts, since first turns are often special. `irregular` rises to how many of those break the period. */
static int argument_period(const window *seen, run found, int at, uint32_t field, int *irregular) {
  uint64_t by_turn[WINDOW];
  int turns = turns_of(found);
  for (int turn = 0; turn < turns; turn++)
    by_turn[turn] =
        recording_value(seen->record, seen->first + found.start + turn * found.period + at, field);
  for (int period = 1; period <= MIN(MAX(turns / 4, 1), LONGEST_ARGUMENT_PERIOD); period++) {
    int turn = turns - period;
    while (turn > 0 && by_turn[turn - 1] == by_turn[turn - 1 + period]) turn--;
    if (turn > (turns - period) / 2) continue;
    *irregular = MAX(*irregular, turn);
    return period;
  }
  return 0;
}

static int common_multiple(int a, int b) {
  int multiple = a;
  while (multiple % b) multiple += a;
  return multiple;
}

static const kfjit_kernel *kernel_at(const window *seen, run found, int at) {
  return seen->record->launches.at[seen->first + found.start + at].kernel;
}

/* Widens the run's period to that of its arguments, and starts it after their irregular turns. */
static run with_arguments(const window *seen, run found) {
  int multiple = 1, irregular = 0;
  for (int at = 0; at < found.period; at++) {
    const kfjit_kernel *kernel = kernel_at(seen, found, at);
    for (uint32_t field = 0; field < kernel->field_count; field++) {
      if (!may_be_counter(kernel, field) && kernel->fields[field].kind != KFJIT_POINTER) continue;
      int period = argument_period(seen, found, at, field, &irregular);
      if (period && common_multiple(multiple, period) * found.period <= STRETCH)
        multiple = common_multiple(multiple, period);
    }
  }
  return (run){
      .start = found.start + irregular * found.period, .end = found.end, .period = multiple * found.period};
}

/* Launches of one signature may still differ in what steers them, such as the colour of a red-black sweep. */
static int choose_phase(const window *seen, run found) {
  uint64_t identities[STRETCH];
  for (int at = 0, ignored = 0; at < found.period; at++) {
    const kfjit_kernel *kernel = kernel_at(seen, found, at);
    identities[at] = seen->signatures[found.start + at];
    for (uint32_t field = 0; field < kernel->field_count; field++)
      if (may_be_counter(kernel, field) && argument_period(seen, found, at, field, &ignored) == 1)
        identities[at] =
            mix_number(identities[at], recording_value(seen->record, seen->first + found.start + at, field));
  }
  return best_phase(seen->record, seen->first + found.start, found.period, identities);
}

/* A plan may rest on a counter's residue and a moving pointer's alignment, which then stay the same from one
 * stretch to the next. That is worth a quarter of its turns at most. */
static int round_turns(int turns) {
  static const int grains[] = {12, 4, 2};
  for (size_t i = 0; i < KF_COUNT(grains); i++)
    if (4 * (turns % grains[i]) <= turns) return turns - turns % grains[i];
  return turns;
}

static int least_hashed_cut(const window *seen) {
  int best = STRETCH;
  uint64_t least = UINT64_MAX;
  for (int at = STRETCH; at > STRETCH / 2; at--) {
    const uint64_t *around = &seen->signatures[at - 1];
    uint64_t hash = around[0] == around[1] ? UINT64_MAX : mix_number(around[0], around[1]);
    if (hash < least) least = hash, best = at;
  }
  return best;
}

static stretch first_stretch(const window *seen, loop *next) {
  run found = longest_run(seen, STRETCH);
  if (found.period) found = with_arguments(seen, found);
  if (!found.period || !turns_of(found))
    return (stretch){.kind = STRETCH_OTHER, .count = least_hashed_cut(seen)};
  int before = found.start + choose_phase(seen, found);
  if (before) return (stretch){.kind = STRETCH_OTHER, .count = MIN(before, STRETCH)};
  next->period = found.period;
  next->length = round_turns(STRETCH / found.period) * found.period;
  memcpy(next->signatures, seen->signatures, next->length * sizeof *seen->signatures);
  return (stretch){.kind = STRETCH_TURNS, .count = next->length};
}

stretch next_stretch(loop *current, const recording *record, int first) {
  int left = record->launches.count - first, alike = 0;
  while (alike < MIN(current->length, left) &&
         launch_signature(&record->launches.at[first + alike]) == current->signatures[alike])
    alike++;
  if (alike && alike == current->length) return (stretch){.kind = STRETCH_TURNS, .count = alike};
  int whole_turns = alike ? alike - alike % current->period : 0;
  current->period = current->length = 0;
  if (whole_turns) return (stretch){.kind = STRETCH_REMAINDER, .count = whole_turns};
  if (left <= STRETCH) return (stretch){.kind = STRETCH_OTHER, .count = left};
  window seen;
  look_at(&seen, record, first);
  return first_stretch(&seen, current);
}

/* A pointer that is written through needs its true place, to be told from its neighbours. */
static bool may_move(const kfjit_kernel *kernel, uint32_t field) {
  return may_be_counter(kernel, field) ||
         (kernel->fields[field].kind == KFJIT_POINTER && !kernel->fields[field].written);
}

void find_loop_counters(const recording *record, bool *is_counter) {
  if (record->launches.count < FEWEST_TURNS_FOR_COUNTER) return;
  window seen;
  look_at(&seen, record, 0);
  run found = longest_run(&seen, MAX(seen.count / 2, FEWEST_TURNS_FOR_COUNTER));
  for (int at = 0, ignored = 0; at < found.period && turns_of(found) >= FEWEST_TURNS_FOR_COUNTER; at++) {
    const kfjit_kernel *kernel = kernel_at(&seen, found, at);
    for (uint32_t field = 0; field < kernel->field_count; field++) {
      if (!may_move(kernel, field) || argument_period(&seen, found, at, field, &ignored)) continue;
      for (int launch = found.start + at; launch < found.end; launch += found.period)
        is_counter[record->launches.at[launch].first_value + field] = true;
    }
  }
}
