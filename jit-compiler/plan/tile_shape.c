/* Picks the threads of a block and the cells of a thread, by estimating each shape that fits. Large patches
 * waste less on halos and edges; small ones leave room for other blocks, and finish sooner on a small grid.
 */
#include "plan/cost.h"
#include "plan/tile.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Compile time grows with the instructions; the most take about half a second. */
enum { MOST_INSTRUCTIONS = 9000, MOST_HURRIED_INSTRUCTIONS = 2400, SPARE_REGISTERS = 28, MOST_CELLS = 32 };

/* What the pass costs for each cell, whatever its shape. */
typedef struct demands {
  double work, boundary_work;
  int size, unrolled_size;
  int carried_words;        /* in a sweep */
  int live_words;           /* registers */
  double traded[AXES];      /* words that cross a face of the patch, for each of its cells */
  double most_traded[AXES]; /* in one stage */
  double trades[AXES];      /* stages that need a neighbour along the axis */
  double bytes;
  double direct_loads; /* that keep their addresses, and that neighbouring threads do not share */
  int widest_cell;     /* of those that are loaded or stored, by its alignment */
} demands;

int halo_side(const tile_pass *pass, int axis, int side) {
  return (int)round_up(pass->halo.side[axis][side], axis ? 1 : pass->shape.patch[0]);
}

int64_t first_cell(const tile_pass *pass, int axis) {
  int width = axis ? 1 : pass->shape.patch[0];
  return floor_divide(pass->frame->box[axis].low, width) * width;
}

int64_t tile_count(const tile_pass *pass, int axis) {
  return ceil_divide(pass->frame->box[axis].high - first_cell(pass, axis), tile_step(pass, axis));
}

int row_alignment(const region *r, const layout *l, int patch_width) {
  const buffer *b = &r->buffers.at[l->buffer];
  return (int)alignment_of((l->origin | l->pitch[0] * patch_width | l->pitch[1] | l->pitch[2]) * b->unit,
                           b->alignment);
}

static void add_stage(const region *r, const tile_pass *pass, int n, interval *lives, demands *d) {
  const stage *s = &pass->stages.at[n];
  const slice *inside = s->interior->slice, *whole = s->piece->whole.slice;
  int size = (inside ? inside->size : 0) + whole->size + 6;
  d->work += inside ? inside->work + (s->interior->condition ? 3 : 0) : 0;
  d->boundary_work += whole->work + 2;
  d->unrolled_size += size;
  d->size +=
      n < pass->loop_start + pass->period || n >= pass->loop_start + pass->turns * pass->period ? size : 0;
  double traded[AXES] = {0};
  EACH (h, pass->holdings) {
    rim reach = {0};
    EACH (t, s->taps)
      for (int axis = 0; axis < AXES && t->buffer == h->layout->buffer; axis++) {
        int distance = tap_distance(pass->frame, t->tap, axis), *side = &reach.side[axis][distance > 0];
        *side = MAX(*side, abs(distance));
        lives[h - pass->holdings.at] = interval_hull(lives[h - pass->holdings.at], (interval){n, n + 1});
      }
    for (int axis = 0; h->written && inside && axis < AXES; axis++)
      traded[axis] += (reach.side[axis][0] + reach.side[axis][1]) * cell_words(r, h);
  }
  for (int axis = 0; axis < AXES; axis++) {
    d->traded[axis] += traded[axis];
    d->most_traded[axis] = fmax(d->most_traded[axis], traded[axis]);
    d->trades[axis] += traded[axis] > 0;
  }
  EACH (at, s->piece->summary->sites)
    if (whole->live[at->node] && !s->piece->whole.taps[at - s->piece->summary->sites.at].count &&
        interval_size(at->extent) != at->size)
      d->direct_loads += block_frequency(s->piece->summary, s->piece->cut, at->block);
}

static demands measure(const region *r, tile_pass *pass) {
  demands d = {.carried_words = plan_sweep(r, pass), .widest_cell = 1};
  interval *lives = NEW(interval, pass->holdings.count);
  for (int n = 0; n < pass->stages.count; n++) add_stage(r, pass, n, lives, &d);
  /* Counted between stages, where a buffer's last use has made room for another's first. */
  for (int n = 0; n <= pass->stages.count; n++) {
    int words = 0;
    EACH (h, pass->holdings) {
      interval life = lives[h - pass->holdings.at];
      if ((h->loaded || life.low < n) && (h->stored || life.high > n)) words += cell_words(r, h);
    }
    d.live_words = MAX(d.live_words, words);
  }
  EACH (l, pass->frame->layouts) {
    const holding *h = holding_of(pass, l->buffer);
    double read = 0, written = 0, extent = (double)interval_size(r->buffers.at[l->buffer].extent);
    EACH (index, pass->launches) {
      read = fmax(read, traffic_of(&r->launches.at[*index], l->buffer, false));
      written = fmax(written, traffic_of(&r->launches.at[*index], l->buffer, true));
    }
    if (h && h->source != h->target && h->stored) read = written = extent;
    if (h && (h->loaded || h->stored || h->through))
      d.widest_cell = MAX(d.widest_cell, (int)alignment_of(cell_bytes(r, h), VECTOR_BYTES));
    if (h && !h->loaded_inside) read = 0;
    d.bytes += read + (h && (h->stored || h->through) ? written : 0);
  }
  return d;
}

/* Adds the loads and stores of a patch. Narrow accesses cost more instructions, and where a thread's row is
 * wider than one of them, each touches sectors that the next touches again. */
static void add_transfers(const region *r, const tile_pass *pass, load *work) {
  const int *patch = pass->shape.patch;
  EACH (h, pass->holdings) {
    int row = patch[0] * cell_bytes(r, h), width = row_alignment(r, h->layout, patch[0]),
        unit = r->buffers.at[h->layout->buffer].unit;
    double rows = 1,
           ghosts =
               h->written ? 0 : (h->ghosts.side[0][0] + h->ghosts.side[0][1]) * (double)h->layout->pitch[0];
    for (int axis = 1; axis < AXES; axis++)
      rows *= patch[axis] +
              (h->written || is_swept(pass, axis) ? 0 : h->ghosts.side[axis][0] + h->ghosts.side[axis][1]);
    double accesses = (double)row / width, unpacking = unit < 4 ? (double)row / unit : 0,
           repeats = fmin(accesses, 32.0 / width);
    bool loads = h->loaded_inside, stores = h->stored || h->through;
    work->work += rows * (loads + stores) * (2 + accesses * fmax(2, repeats) + unpacking + 2 * ghosts);
    work->cache_bytes +=
        work->blocks * work->threads * patch[1] * patch[2] * row * (loads + stores * (1 + (repeats - 1) / 2));
    if (loads && !h->written)
      work->registers +=
          (int)((rows - patch[1] * patch[2]) * patch[0] * cell_words(r, h) + rows * ghosts) / 2;
    if (loads) work->registers += pass->shape.prefetch ? patch[1] * patch[2] * row / 4 : 0;
    if (loads && !pass->shape.prefetch) work->waits = 1;
  }
}

/* The share of the tiles that take the interior path. */
static double interior_share(const tile_pass *pass) {
  const frame *f = pass->frame;
  double share = 1;
  for (int axis = 0; axis < f->axes; axis++) {
    double tiles = (double)tile_count(pass, axis),
           outside = (double)(interval_size(f->box[axis]) - interval_size(f->interior[axis])) /
                     tile_step(pass, axis);
    share *= fmax(0, tiles - outside - 2 * has_halo(pass)) / tiles;
  }
  return share;
}

static int registers_for(const tile_pass *pass, const demands *d) {
  const int *patch = pass->shape.patch;
  int cells = patch[0] * patch[1] * patch[2];
  /* Near the boundary, a stencil also holds its conditions and the old cells. */
  return SPARE_REGISTERS + (int)(cells * fmax(d->live_words, has_halo(pass) ? 2.4 : 1)) +
         (pass->shape.sweep ? cells / patch[pass->frame->axes - 1] * d->carried_words * 3 / 2 : 0);
}

static int instructions_for(const tile_pass *pass, const demands *d) {
  const int *patch = pass->shape.patch;
  return patch[0] * patch[1] * patch[2] *
         ((pass->shape.sweep ? d->unrolled_size : d->size) + 12 * pass->holdings.count);
}

static double estimate(const planner *p, const tile_pass *pass, const demands *d, int caution, load *work) {
  const tile_shape *shape = &pass->shape;
  const frame *f = pass->frame;
  int cells = shape->patch[0] * shape->patch[1] * shape->patch[2];
  *work = (load){1, shape->threads[0] * shape->threads[1] * shape->threads[2], registers_for(pass, d),
                 .bytes = d->bytes};
  for (int axis = 0; axis < AXES; axis++) {
    if (tile_step(pass, axis) < 1) return INFINITY;
    work->blocks *= (double)tile_count(pass, axis);
    double face = (double)cells / shape->patch[axis];
    /* A sweep moves what it carries; shuffles and shared memory serve a quarter as many lanes as arithmetic
     * does. */
    bool by_shuffle = !axis && shape->threads[0] <= WARP;
    work->work +=
        is_swept(pass, axis) ? face * d->carried_words : d->traded[axis] * face * (by_shuffle ? 2 : 4);
    if (by_shuffle || is_swept(pass, axis)) continue;
    work->shared += (int)(2 * d->most_traded[axis] * face * 4) *
                    (work->threads + 2 * work->threads / shape->threads[f->axes - 1 - !!shape->sweep]);
    work->barriers = fmax(work->barriers, d->trades[axis]);
  }
  int size = instructions_for(pass, d);
  if (work->blocks > INT32_MAX || ((cells > 1 || shape->sweep) && size > MOST_INSTRUCTIONS)) return INFINITY;
  /* With one wave of blocks, the slowest decides. */
  double inside = work->blocks > p->device->processors *
                                     resident_blocks(p->device, work->threads, work->registers, work->shared)
                      ? interior_share(pass)
                      : 0;
  work->work += cells * (inside * d->work + (1 - inside) * (d->boundary_work + 2 * pass->holdings.count));
  add_transfers(p->region, pass, work);
  work->waits += d->direct_loads > 0;
  /* Lanes whose cells lie a patch apart spread such a load over as many more lines. */
  work->work += cells * d->direct_loads * 4 * (MIN(shape->patch[0], 8) - 1);
  work->registers += caution * (work->registers - SPARE_REGISTERS + 16) / 2;
  work->steps = shape->sweep ? sweep_steps(pass) : 1;
  work->work += 30.0 / work->steps + 5;
  /* A larger patch must earn its compile time. */
  return seconds_for(p, work) * (1 + 0.03 * size / MOST_INSTRUCTIONS);
}

typedef struct search {
  const planner *p;
  tile_pass *pass;
  demands d;
  int caution, most_instructions;
  double best;
  tile_shape shape;
  load work;
} search;

static void consider(search *s, tile_shape shape) {
  load work;
  s->pass->shape = shape;
  if (instructions_for(s->pass, &s->d) > s->most_instructions) return;
  double seconds = estimate(s->p, s->pass, &s->d, s->caution, &work);
  if (seconds < s->best) s->best = seconds, s->shape = shape, s->work = work;
}

/* Cuts the last axis so that the tiles come to whole waves of blocks. */
static void consider_sweeps(search *s, tile_shape shape) {
  tile_pass *pass = s->pass;
  int axis = pass->frame->axes - 1, threads = shape.threads[0] * shape.threads[1];
  shape.sweep = 1;
  shape.prefetch = shape.patch[axis];
  pass->shape = shape;
  int64_t across = 1,
          at_once = (int64_t)s->p->device->processors *
                    resident_blocks(s->p->device, threads,
                                    registers_for(pass, &s->d) + shape.prefetch * shape.patch[0], 0);
  for (int other = 0; other < axis; other++)
    across *= tile_step(pass, other) < 1 ? INT32_MAX : tile_count(pass, other);
  for (int waves = 1; waves <= 8; waves += 1 + waves / 4) {
    int64_t rows = ceil_divide(interval_size(pass->frame->box[axis]), MAX(waves * at_once / across, 1));
    shape.sweep = (int)MIN(rows, 1 << 20) + halo_side(pass, axis, 0) + halo_side(pass, axis, 1);
    consider(s, shape);
  }
}

static void consider_patches(search *s, const int threads[AXES]) {
  int axes = s->pass->frame->axes, thread_axes = 1 + (threads[1] > 1) + (threads[2] > 1);
  /* In two dimensions a square tile's halo is small enough, and it moves memory better than a sweep. */
  bool with_halo = has_halo(s->pass), sweeps = axes == AXES && thread_axes == 2 && with_halo;
  /* Without a halo, nothing is gained by more than one vector a row. */
  for (int x = with_halo ? VECTOR_BYTES : VECTOR_BYTES / s->d.widest_cell;
       x && (sweeps || thread_axes == axes); x /= 2) {
    for (int y = 1; y <= (axes > 1 ? 16 : 1); y *= 2)
      for (int z = 1; z <= (axes > 2 && !sweeps ? 8 : 1) && x * y * z <= MOST_CELLS; z *= 2) {
        (sweeps ? consider_sweeps
                : consider)(s, (tile_shape){{threads[0], threads[1], threads[2]}, {x, y, z}, 0, 0});
      }
    /* Maps come in two widths only, so that those of different sizes share their code. */
    if (axes == 1 && !with_halo && !isinf(s->best)) x = MIN(x, 2);
  }
}

static const int thread_shapes[][AXES] = {{256, 1, 1}, {32, 8, 1},  {32, 4, 1},  {32, 16, 1}, {16, 16, 1},
                                          {16, 8, 1},  {16, 32, 1}, {32, 32, 1}, {32, 4, 2},  {16, 4, 4},
                                          {16, 8, 4},  {32, 4, 4},  {8, 8, 8},   {16, 8, 8},  {8, 8, 4}};

/* The few large blocks on a processor cannot keep memory busy while they compute, so each has the cache fetch
 * for a later one. From too far ahead, the cells are evicted before their turn. */
static int64_t tiles_to_prefetch(const planner *p, const tile_pass *pass, const load *work, int resident) {
  double wave = (double)resident * p->device->processors;
  if (!resident || pass->shape.sweep || work->blocks <= 2 * wave || !leaves_memory_idle(p, work)) return 0;
  double blocks = fmin(0.4 * wave, 0.2 * (double)p->device->cache_bytes / (work->bytes / work->blocks));
  return (int64_t)ceil(blocks / work->blocks * (double)tile_count(pass, pass->frame->axes - 1));
}

static double choose_within(const planner *p, tile_pass *pass, int caution, int most_instructions,
                            part *described) {
  search s = {p, pass, measure(p->region, pass), caution, most_instructions, .best = INFINITY};
  int axes = pass->frame->axes;
  for (size_t t = 0; t < KF_COUNT(thread_shapes); t++) consider_patches(&s, thread_shapes[t]);
  double best = s.best;
  tile_shape chosen = s.shape;
  load chosen_work = s.work;
  if (isinf(best)) return best;
  pass->shape = chosen;
  described->block_count = (int64_t)chosen_work.blocks;
  described->threads = chosen_work.threads;
  described->light = !has_halo(pass) && chosen_work.registers <= 64 && s.d.direct_loads < 16;
  if (has_halo(pass))
    described->resident =
        MIN(resident_blocks(p->device, chosen_work.threads, chosen_work.registers, chosen_work.shared),
            (int)ceil(chosen_work.blocks / p->device->processors));
  pass->tiles_ahead = tiles_to_prefetch(p, pass, &chosen_work, described->resident);
  const int *patch = chosen.patch;
  const char *cells = axes == 1   ? scope_format("%d", patch[0])
                      : axes == 2 ? scope_format("%d x %d", patch[0], patch[1])
                                  : scope_format("%d x %d x %d", patch[0], patch[1], patch[2]);
  int halo = 0;
  for (int axis = 0; axis < AXES; axis++)
    halo = MAX(halo, MAX(pass->halo.side[axis][0], pass->halo.side[axis][1]));
  described->description = !pass->launches.count ? "copy from the workspace"
                           : halo ? scope_format("%s with a halo of %d, %s cells a thread",
                                                 chosen.sweep ? "swept tile" : "tile", halo, cells)
                                  : scope_format("same thread, %s cells a thread", cells);
  return best;
}

double choose_shape(const planner *p, tile_pass *pass, int caution, part *described) {
  if (has_halo(pass) && !p->options->always && p->device->slow_barriers)
    refuse("fused, they would be no faster");
  return choose_within(p, pass, caution, INT32_MAX, described);
}

void hurry_tiles(planner *p, group *g) {
  /* A time loop has up to three kernels: one for each way that it moves its buffers, and one for the end. */
  int most = MOST_HURRIED_INSTRUCTIONS / MIN(MAX(g->parts.count, 1), 3);
  EACH (it, g->parts) {
    if (!it->tiles) return;
    demands d = measure(p->region, it->tiles);
    if (instructions_for(it->tiles, &d) <= most) continue;
    part smaller = *it;
    smaller.tiles = CLONE(it->tiles);
    smaller.seconds = choose_within(p, smaller.tiles, g->caution, most, &smaller);
    if (smaller.seconds > 3 * it->seconds) continue;
    *it = smaller;
    p->left_for_later = true;
  }
}
