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
  FEWEST_TURNS_FOR_COUNTER = 8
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

/* An outer loop covers more than the one within it. A run that fills a stretch repeats over half of one at
 * least, so it cannot hide between the places that are tried. */
static run longest_run(const window *seen) {
  run best = {0};
  for (int period = 1; period <= seen->count / 2 && best.end - best.start < seen->count; period++)
    for (int at = 0; at + period < seen->count; at += STRETCH / 2) {
      run found = run_around(seen, at, period);
      int length = found.end - found.start;
      if (length >= MAX(2 * period, STRETCH) && length > best.end - best.start) best = found;
    }
  return best;
}

/* In turns; 0 for none. Only the later half counts, since first turns are often special. `irregular` gets how
 * many of those break the period. */
static int argument_period(const uint64_t *by_turn, int turns, int *irregular) {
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

/* Widens the run's period to that of its arguments, and starts it after their irregular turns. Lists for each
 * value of the shorter turn whether it is a counter. */
static bool study_arguments(const window *seen, run *found, loop *next) {
  int turns = (found->end - found->start) / found->period, multiple = 1, irregular = 0;
  next->is_counter.count = 0;
  for (int launch = seen->first + found->start; launch < seen->first + found->start + found->period;
       launch++) {
    const kfjit_kernel *kernel = seen->record->launches.at[launch].kernel;
    for (uint32_t field = 0; field < kernel->field_count; field++) {
      uint64_t by_turn[WINDOW];
      const kfjit_field *it = &kernel->fields[field];
      bool may_count = may_be_counter(kernel, field) || (it->kind == KFJIT_POINTER && !it->written);
      int period = 1;
      if (may_count || it->kind == KFJIT_POINTER) {
        for (int turn = 0; turn < turns; turn++)
          by_turn[turn] = recording_value(seen->record, launch + turn * found->period, field);
        period = argument_period(by_turn, turns, &irregular);
      }
      if (period && common_multiple(multiple, period) * found->period > STRETCH) period = 0;
      if (period) multiple = common_multiple(multiple, period);
      if (!TRY_PUSH(next->is_counter, may_count && !period && turns >= FEWEST_TURNS_FOR_COUNTER))
        return false;
    }
  }
  found->start += irregular * found->period;
  found->period *= multiple;
  return found->start + found->period <= found->end;
}

/* Launches of one signature may still differ in what steers them, such as the colour of a red-black sweep. */
static int choose_phase(const window *seen, run found, const loop *next) {
  uint64_t identities[STRETCH];
  for (int i = 0, value = 0; i < found.period; i++) {
    int launch = seen->first + found.start + i;
    const kfjit_kernel *kernel = seen->record->launches.at[launch].kernel;
    identities[i] = seen->signatures[found.start + i];
    for (uint32_t field = 0; field < kernel->field_count; field++, value++)
      if (may_be_counter(kernel, field) && !next->is_counter.at[value % next->is_counter.count])
        identities[i] = mix_number(identities[i], recording_value(seen->record, launch, field));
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

/* For a loop that starts the window. */
static bool begin_loop(const window *seen, run found, loop *next) {
  int length = round_turns(STRETCH / found.period) * found.period, in_turn = next->is_counter.count;
  int values = recording_count_values(seen->record, seen->first, seen->first + length);
  if (!TRY_RESERVE(next->is_counter, values)) return false;
  for (int value = in_turn; value < values; value++)
    next->is_counter.at[value] = next->is_counter.at[value - in_turn];
  next->is_counter.count = values;
  memcpy(next->signatures, seen->signatures, length * sizeof *seen->signatures);
  next->period = found.period, next->length = length;
  return true;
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
  if (seen->count <= STRETCH) return (stretch){.kind = STRETCH_OTHER, .count = seen->count};
  run found = longest_run(seen);
  if (found.period && study_arguments(seen, &found, next)) {
    int before = found.start + choose_phase(seen, found, next);
    if (before) return (stretch){.kind = STRETCH_OTHER, .count = MIN(before, STRETCH)};
    if (begin_loop(seen, found, next)) return (stretch){.kind = STRETCH_TURNS, .count = next->length};
  }
  return (stretch){.kind = STRETCH_OTHER, .count = least_hashed_cut(seen)};
}

stretch next_stretch(loop *current, const recording *record, int first) {
  window seen;
  seen.record = record, seen.first = first, seen.count = MIN(record->launches.count - first, WINDOW);
  int alike = 0;
  while (alike < MIN(current->length, seen.count) &&
         launch_signature(&record->launches.at[first + alike]) == current->signatures[alike])
    alike++;
  if (alike && alike == current->length) return (stretch){.kind = STRETCH_TURNS, .count = alike};
  int whole_turns = alike ? alike - alike % current->period : 0;
  current->period = current->length = 0;
  if (whole_turns) return (stretch){.kind = STRETCH_REMAINDER, .count = whole_turns};
  for (int i = 0; seen.count > STRETCH && i < seen.count; i++)
    seen.signatures[i] = launch_signature(&record->launches.at[first + i]);
  return first_stretch(&seen, current);
}
