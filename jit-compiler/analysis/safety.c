/* Proves that a launch cannot fail for any values of its integers within some ranges: it has no trap, its
 * loops end, and each access is aligned and has known bounds. Accesses to on-chip memory have no sites, so a
 * kernel with any is given up on.
 *
 * Nobody knows how many turns a loop will have. The reach of a few turns is extrapolated to the number that
 * fills the room, and that guess is then proved, or halved. */
#include "analysis/summary.h"
#include "context.h"

enum { PROBED_TURNS = 16, MOST_TURNS = 1 << 24, MOST_HALVINGS = 6 };

typedef struct question {
  const kfjit_launch *launch;
  const uint64_t *values;
  kfjit_leeway *leeway;
  int64_t turns;
  kfjit_leeway *found; /* for so many turns */
} question;

static interval range_after(const kfjit_leeway *given, const kfjit_field *field, int64_t turns) {
  const int64_t most = ((int64_t)1 << (MIN(8 * field->size, 48) - 1)) - 1;
  if (field->kind != KFJIT_INTEGER || (given->low == given->high && !given->growth)) return (interval){0, 1};
  if (given->low < -most || given->high > most || llabs(given->growth) > INT32_MAX)
    refuse("a counter is too large");
  int64_t moved = given->growth * turns;
  return (interval){MAX(given->low + MIN(moved, 0), -most), MIN(given->high + MAX(moved, 0), most) + 1};
}

static void refuse_other_hazards(const summary *s) {
  const flow *f = s->flow;
  if (s->traps || s->ragged || f->has_stack || f->shared_arrays.count) refuse("it may fail on chip");
  for (int l = 0; l < f->loops.count; l++)
    if (s->turns[l] >= UNBOUNDED) refuse("a loop may not end");
  EACH (n, f->nodes)
    if (n->opcode && s->blocks[n->block].reached &&
        (n->opcode == LLVMUnreachable || (is_access(n) && s->site_at[n - f->nodes.at] < 0)))
      refuse("it may fail on chip");
}

static bool is_aligned(const site *at) {
  isl_pw_aff *remainder = KEEP(isl_pw_aff_mod_val(COPY(function_variable(1, 0)), isl_number(at->alignment)));
  return set_covers(function_within(remainder, (interval){0, 1}), range_of(at->offsets));
}

static void find_leeway(void *context) {
  question *it = context;
  const kfjit_kernel *kernel = it->launch->kernel;
  interval *ranges = NEW(interval, kernel->field_count);
  for (uint32_t i = 0; i < kernel->field_count; i++)
    ranges[i] = range_after(&it->leeway[i], &kernel->fields[i], it->turns);
  const summary *s = summary_over(it->launch, it->values, ranges);
  refuse_other_hazards(s);
  kfjit_leeway *found = NEW(kfjit_leeway, kernel->field_count);
  for (uint32_t i = 0; i < kernel->field_count; i++) {
    found[i] = is_counter(s, (int)i) ? (kfjit_leeway){.low = ranges[i].low, .high = ranges[i].high - 1}
                                     : (kfjit_leeway){.low = it->leeway[i].low, .high = it->leeway[i].high};
    found[i].matters = is_counter(s, (int)i) || s->used[i] || is_address(&kernel->fields[i]);
  }
  EACH (at, s->sites) {
    if (at->field == ANYWHERE || !at->offsets || !is_aligned(at)) refuse("an access has no known bounds");
    kfjit_leeway *pointer = &found[at->field];
    pointer->low = pointer->alignment ? MIN(pointer->low, at->extent.low) : at->extent.low;
    pointer->high = pointer->alignment ? MAX(pointer->high, at->extent.high - 1) : at->extent.high - 1;
    pointer->alignment = MAX(pointer->alignment, (uint32_t)at->alignment);
  }
  it->found = found;
}

static const kfjit_leeway *leeway_after(question it, int64_t turns) {
  it.turns = turns;
  return attempt(find_leeway, &it).reason ? NULL : it.found;
}

static bool fits_room(const question *it, const kfjit_leeway *found) {
  for (uint32_t i = 0; found && i < it->launch->kernel->field_count; i++)
    if (found[i].alignment && (found[i].low < it->leeway[i].low || found[i].high > it->leeway[i].high))
      return false;
  return found;
}

static int64_t turns_within(int64_t room, int64_t gained) {
  return gained > 0 ? (int64_t)MIN((double)room * PROBED_TURNS / (double)gained, MOST_TURNS) : MOST_TURNS;
}

static int64_t guess_turns(const question *it, const kfjit_leeway *now, const kfjit_leeway *later) {
  int64_t turns = later ? MOST_TURNS : 0;
  for (uint32_t i = 0; later && i < it->launch->kernel->field_count; i++) {
    if (!now[i].alignment || !later[i].alignment) continue;
    turns = MIN(turns, turns_within(it->leeway[i].high - now[i].high, later[i].high - now[i].high));
    turns = MIN(turns, turns_within(now[i].low - it->leeway[i].low, now[i].low - later[i].low));
  }
  return turns;
}

static void prove(kfjit *jit, void *context) {
  (void)jit;
  const question *it = context;
  const kfjit_leeway *now = leeway_after(*it, 0), *proved = now;
  if (!fits_room(it, now)) require(kf_fail(KF_UNSUPPORTED, "the launch is not proved to be safe"));
  bool grows = false;
  for (uint32_t i = 0; i < it->launch->kernel->field_count; i++) grows |= it->leeway[i].growth != 0;
  int64_t turns = grows ? guess_turns(it, now, leeway_after(*it, PROBED_TURNS)) : 0;
  /* Far more turns than any array has may wrap an index, so the guess shrinks ever faster. */
  for (int tries = 1; turns && tries <= MOST_HALVINGS && proved == now; turns >>= tries++) {
    const kfjit_leeway *wider = leeway_after(*it, turns);
    if (fits_room(it, wider)) proved = wider;
  }
  memcpy(it->leeway, proved, it->launch->kernel->field_count * sizeof *proved);
}

kf_status kfjit_prove_safe(kfjit *jit, const kfjit_launch *launch, const uint64_t *values,
                           kfjit_leeway *leeway) {
  return kfjit_run(jit, prove, &(question){.launch = launch, .values = values, .leeway = leeway});
}
