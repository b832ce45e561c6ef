/* Proves, by induction over the trips, that the rolled copy does what a pair of loops does.
 *
 * The copy defines a *state* for each time t from 0 to T: its memory, and the value of each of its phis. A
 * phi that steps by an invariant amount has a closed form, and any other is an atom named by t. An original
 * loop that starts at time t0 and does f trips at once is right if
 *   - it starts in the state of t0,
 *   - from the state of t0 + f * j, for any j, one trip of it and f of the copy end in one state, and
 *   - its exit test first holds in the trip that it should.
 * It then ends in the state of its last time, and the code after it goes on from there. That is done for each
 * route: through both loops, or through one with a remainder of 0 or of T. On each, the exit must be reached
 * with the same memory and the same values as from the copy. */
#include "frontend/reroll/reroll.h"

#define EACH_PHI(phi, block)                                                                                 \
  for (LLVMValueRef phi = LLVMGetFirstInstruction(block); LLVMIsAPHINode(phi);                               \
       (phi) = LLVMGetNextInstruction(phi))

/* How a loop starts. */
typedef struct recurrences {
  frame *outer;
  LLVMBasicBlockRef loop;
  ir_map *starts, *steps; /* by phi; one without a step has no closed form */
  const polynomial *memory;
  bool has_effects;
} recurrences;

static const polynomial *get(ir_map *map, LLVMValueRef value) { return ir_map_get(map, value); }
static void put(ir_map **map, LLVMValueRef value, const polynomial *x) { ir_map_put(map, value, (void *)x); }
static bool same(const polynomial *x, const polynomial *y) { return x && x == y; }

static LLVMValueRef next_of(LLVMValueRef phi) {
  return ir_incoming_value(phi, LLVMGetInstructionParent(phi));
}

static frame trip_of(const recurrences *r) {
  return (frame){.proof = r->outer->proof, .outer = r->outer, .loop = r->loop};
}

/* An unknown that `owner` has at `time`, which may be NULL. */
static const polynomial *unknown(proof *p, int width, const void *owner, const polynomial *time) {
  return poly_atom(&p->algebra, width, (uintptr_t[]){(uintptr_t)owner, (uintptr_t)time}, 2,
                   (atom){.varies = true});
}

static recurrences find_recurrences(frame *f, LLVMBasicBlockRef from, LLVMBasicBlockRef loop) {
  proof *p = f->proof;
  recurrences r = {.outer = f, .loop = loop, .memory = f->memory};
  frame probe = trip_of(&r);
  const polynomial *memory = probe.memory = unknown(p, 64, loop, NULL);
  EACH_PHI (phi, loop) put(&probe.values, phi, unknown(p, reroll_width(phi), phi, NULL));
  reroll_execute(&probe, loop);
  r.has_effects = probe.memory != memory;
  EACH_PHI (phi, loop) {
    const polynomial *step =
        poly_subtract(&p->algebra, reroll_value(&probe, next_of(phi)), get(probe.values, phi));
    put(&r.starts, phi, reroll_value(f, ir_incoming_value(phi, from)));
    if (!poly_varies(&p->algebra, step)) put(&r.steps, phi, step);
  }
  ir_map_free(&probe.values);
  return r;
}

static void release(recurrences *r) { ir_map_free(&r->starts), ir_map_free(&r->steps); }

static const polynomial *phi_at(const recurrences *r, LLVMValueRef phi, const polynomial *time) {
  proof *p = r->outer->proof;
  const polynomial *start = get(r->starts, phi), *step = get(r->steps, phi);
  if (!time || !start) return NULL;
  if (step) return poly_add(&p->algebra, start, poly_multiply(&p->algebra, step, time));
  return time->count ? unknown(p, reroll_width(phi), phi, time) : start;
}

static const polynomial *memory_at(const recurrences *r, const polynomial *time) {
  if (!time) return NULL;
  return time->count && r->has_effects ? unknown(r->outer->proof, 64, r->loop, time) : r->memory;
}

/* The phis and the memory of the copy, `trips` trips after `time`. */
static frame run_copy(const recurrences *copy, const polynomial *time, int64_t trips) {
  frame now = trip_of(copy);
  now.memory = memory_at(copy, time);
  EACH_PHI (phi, copy->loop) put(&now.values, phi, phi_at(copy, phi, time));
  while (trips--) {
    frame next = trip_of(copy);
    reroll_execute(&now, copy->loop);
    next.memory = now.memory;
    EACH_PHI (phi, copy->loop) put(&next.values, phi, reroll_value(&now, next_of(phi)));
    ir_map_free(&now.values);
    now = next;
  }
  return now;
}

/* The phi of the first loop that a phi of the second goes on from, or NULL. */
static LLVMValueRef continued_phi(const loop_pair *pair, LLVMValueRef phi) {
  const guarded_loop *first = &pair->loops[0];
  LLVMValueRef value = LLVMGetIncomingValue(phi, LLVMGetIncomingBlock(phi, 0) == pair->loops[1].loop);
  if (LLVMIsAPHINode(value) && LLVMGetInstructionParent(value) == pair->loops[1].guard)
    value = ir_incoming_value(value, first->entered.at[first->entered.count - 1]);
  EACH_PHI (earlier, first->loop)
    if (next_of(earlier) == value) return earlier;
  return NULL;
}

/* The phi of the copy that should hold the same, or NULL. This is a guess, which the induction tests. */
static LLVMValueRef counterpart(const loop_pair *pair, LLVMValueRef phi) {
  if (LLVMGetInstructionParent(phi) == pair->loops[pair->single].loop) return ir_map_get(pair->copies, phi);
  if (pair->single == 0) return ir_map_get(pair->copies, continued_phi(pair, phi));
  EACH_PHI (later, pair->loops[1].loop)
    if (continued_phi(pair, later) == phi) return ir_map_get(pair->copies, later);
  return NULL;
}

/* One of the original loops, on one route. */
typedef struct original {
  recurrences own;
  const recurrences *copy;
  int64_t factor;
  const polynomial *trip;        /* a symbol */
  const polynomial *start, *end; /* times */
} original;

/* What is linear in the loop's trip, in the last trip but `earlier`. */
static const polynomial *at_last_trip(const original *o, const polynomial *x, int earlier) {
  algebra *a = &o->own.outer->proof->algebra;
  const polynomial *slope = poly_slope(a, x, o->trip), *per_time = poly_divide(a, slope, o->factor);
  const polynomial *change = per_time ? poly_multiply(a, per_time, poly_subtract(a, o->end, o->start))
                                      : poly_multiply(a, slope, o->own.outer->proof->quotient);
  const polynomial *at_end = poly_add(a, poly_without(a, x, o->trip), change);
  return poly_subtract(a, at_end, poly_multiply(a, slope, poly_constant(a, 64, earlier + 1)));
}

/* A loop that counts to an end must meet it in its last trip, and cannot have wrapped around to it before. */
static bool meets_end_in_time(const original *o, const polynomial *distance) {
  proof *p = o->own.outer->proof;
  const polynomial *step = poly_slope(&p->algebra, distance, o->trip);
  if (!poly_is_constant(step) || !step->count || poly_constant_term(step) == INT64_MIN) return false;
  int64_t most = (int64_t)((UINT64_MAX >> (64 - distance->width)) / 2 / llabs(poly_constant_term(step)));
  return reroll_require(p, at_last_trip(o, distance, 0), 0, 0) &&
         (o->factor == 1 ? p->pair->factor <= most
                         : reroll_require(p, p->trips, 1, MIN(most, MOST_TRIPS) * o->factor));
}

static bool leaves_in_time(const original *o, frame *trip) {
  proof *p = trip->proof;
  algebra *a = &p->algebra;
  LLVMValueRef branch = LLVMGetBasicBlockTerminator(o->own.loop),
               test = LLVMIsAICmpInst(LLVMGetCondition(branch));
  if (!test) return false;
  const polynomial *x = reroll_value(trip, LLVMGetOperand(test, 0)),
                   *y = reroll_value(trip, LLVMGetOperand(test, 1));
  LLVMIntPredicate predicate = LLVMGetICmpPredicate(test);
  bool stays_if = LLVMGetSuccessor(branch, 0) == o->own.loop;
  if (!x || !y || ir_kind(LLVMGetOperand(test, 0)) == LLVMVectorTypeKind) return false;
  if (predicate <= LLVMIntNE) {
    const polynomial *distance = poly_subtract(a, x, y);
    return (predicate == LLVMIntNE) == stays_if && distance &&
           !poly_varies(a, poly_without(a, distance, o->trip)) && meets_end_in_time(o, distance);
  }
  bool is_signed = predicate >= LLVMIntSGT;
  if (!reroll_require_no_wrap(p, x, is_signed) || !reroll_require_no_wrap(p, y, is_signed)) return false;
  /* The loop goes on while `margin` is not negative. Being linear, that changes sign only once. */
  enum { ABOVE, AT_LEAST, BELOW, AT_MOST, ORDERS };
  int order = (int)(predicate - LLVMIntUGT) % ORDERS;
  if (!stays_if) order = AT_MOST - order;
  x = poly_resize(a, x, 64), y = poly_resize(a, y, 64);
  const polynomial *margin = order <= AT_LEAST ? poly_subtract(a, x, y) : poly_subtract(a, y, x);
  margin = poly_subtract(a, margin, poly_constant(a, 64, order == ABOVE || order == BELOW));
  return reroll_require(p, at_last_trip(o, margin, 1), 0, INT64_MAX / 2) &&
         reroll_require(p, at_last_trip(o, margin, 0), INT64_MIN / 2, -1);
}

static const polynomial *state_at(const original *o, LLVMValueRef phi, const polynomial *time) {
  LLVMValueRef twin = counterpart(o->own.outer->proof->pair, phi);
  return twin && LLVMTypeOf(twin) == LLVMTypeOf(phi) ? phi_at(o->copy, twin, time) : NULL;
}

static bool follows_copy(const original *o) {
  proof *p = o->own.outer->proof;
  algebra *a = &p->algebra;
  const polynomial *time = poly_add(a, o->start, poly_multiply(a, o->trip, poly_constant(a, 64, o->factor)));
  frame trip = trip_of(&o->own), copy = run_copy(o->copy, time, o->factor);
  trip.memory = memory_at(o->copy, time);
  EACH_PHI (phi, o->own.loop)
    put(&trip.values, phi, get(o->own.steps, phi) ? phi_at(&o->own, phi, o->trip) : state_at(o, phi, time));
  reroll_execute(&trip, o->own.loop);
  bool follows = same(o->own.memory, memory_at(o->copy, o->start)) && same(trip.memory, copy.memory);
  EACH_PHI (phi, o->own.loop) {
    if (follows && !get(o->own.steps, phi))
      follows = same(get(o->own.starts, phi), state_at(o, phi, o->start)) &&
                same(reroll_value(&trip, next_of(phi)), get(copy.values, counterpart(p->pair, phi)));
  }
  follows = follows && leaves_in_time(o, &trip);
  ir_map_free(&trip.values);
  ir_map_free(&copy.values);
  return follows;
}

/* Gives the code after the loop what it may use: the counters of the last trip, and the final state. */
static void leave(const original *o, bool is_copy) {
  frame *f = o->own.outer;
  f->memory = memory_at(o->copy, o->end);
  EACH_PHI (phi, o->own.loop) {
    LLVMValueRef next = next_of(phi);
    if (get(o->own.steps, phi))
      put(&f->values, phi, at_last_trip(o, phi_at(&o->own, phi, o->trip), 0));
    else if (LLVMIsAInstruction(next) && LLVMGetInstructionParent(next) == o->own.loop)
      put(&f->values, next, is_copy ? phi_at(o->copy, phi, o->end) : state_at(o, phi, o->end));
  }
}

/* No block here but a loop can reach itself, so its phis do not depend on each other. */
static void enter(frame *f, LLVMBasicBlockRef from, LLVMBasicBlockRef block) {
  EACH_PHI (phi, block) put(&f->values, phi, reroll_value(f, ir_incoming_value(phi, from)));
  reroll_execute(f, block);
}

/* Runs the original blocks, and returns the last of them, or NULL if a loop is not proved. */
static LLVMBasicBlockRef run_pair(frame *f, const recurrences *copy) {
  proof *p = f->proof;
  const loop_pair *pair = p->pair;
  const polynomial *time = poly_constant(&p->algebra, 64, 0);
  LLVMBasicBlockRef from = pair->loops[0].guard;
  for (int i = 0; i < 2; i++) {
    const guarded_loop *it = &pair->loops[i];
    bool single = i == pair->single;
    const polynomial *duration = single ? p->remainder : poly_subtract(&p->algebra, p->trips, p->remainder);
    if (!duration) return NULL;
    if (i) enter(f, from, it->guard), from = it->guard;
    EACH (block, *(duration->count ? &it->entered : &it->skipped)) {
      if (*block == it->loop) {
        original o = {.own = find_recurrences(f, from, it->loop),
                      .copy = copy,
                      .factor = single ? 1 : pair->factor,
                      .trip = p->trip_symbols[single],
                      .start = time,
                      .end = poly_add(&p->algebra, time, duration)};
        bool follows = follows_copy(&o);
        if (follows) leave(&o, false);
        release(&o.own);
        if (!follows) return NULL;
        time = o.end;
      } else {
        enter(f, from, *block);
      }
      from = *block;
    }
  }
  return from;
}

static bool prove_route(proof *p, const polynomial *remainder) {
  const loop_pair *pair = p->pair;
  const LLVMBasicBlockRef *rolled = pair->rolled.at;
  p->remainder = remainder;
  frame ours = {.proof = p, .memory = unknown(p, 64, pair, NULL)}, theirs = ours;
  reroll_execute(&ours, rolled[BEFORE_ROLLED]);
  recurrences copy = find_recurrences(&ours, rolled[BEFORE_ROLLED], rolled[ROLLED]);
  LLVMBasicBlockRef last = run_pair(&theirs, &copy);
  leave(&(original){.own = copy,
                    .copy = &copy,
                    .factor = 1,
                    .trip = p->trip_symbols[1],
                    .start = poly_constant(&p->algebra, 64, 0),
                    .end = p->trips},
        true);
  reroll_execute(&ours, rolled[AFTER_ROLLED]);
  bool proved = last && same(ours.memory, theirs.memory);
  EACH_PHI (phi, pair->exit)
    proved = proved && same(reroll_value(&theirs, ir_incoming_value(phi, last)),
                            reroll_value(&ours, ir_map_get(pair->copies, phi)));
  release(&copy);
  ir_map_free(&ours.values);
  ir_map_free(&theirs.values);
  return proved;
}

bool reroll_prove(proof *p) {
  const loop_pair *pair = p->pair;
  algebra *a = &p->algebra;
  for (int i = 0; i < 2; i++) p->trip_symbols[i] = unknown(p, 64, &p->trip_symbols[i], NULL);
  p->quotient = poly_atom(a, 64, (uintptr_t[]){(uintptr_t)&p->quotient}, 1, (atom){.value = pair->quotient});
  p->remainder = p->remainder_symbol =
      poly_atom(a, 64, (uintptr_t[]){(uintptr_t)&p->remainder_symbol}, 1, (atom){.value = pair->remainder});
  /* Within its bounds, the count is the same whether or not its arithmetic wraps. */
  bool extends_sums = p->extends_sums;
  frame before = {.proof = p};
  p->extends_sums = false;
  const polynomial *trips = reroll_value(&before, pair->trips);
  p->extends_sums = extends_sums;
  ir_map_free(&before.values);
  p->trips = poly_resize(a, trips, 64);
  return trips &&
         reroll_require(p, p->trips, 1, MIN(MOST_TRIPS, (int64_t)(UINT64_MAX >> (65 - trips->width)))) &&
         prove_route(p, p->remainder_symbol) && prove_route(p, poly_constant(a, 64, 0)) &&
         prove_route(p, p->trips);
}
