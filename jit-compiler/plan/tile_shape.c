/* Picks the threads of a block and the cells of a thread, by estimating each shape that fits. Large patches
 * waste less on halos and edges; small ones leave room for other blocks, and finish sooner on a small grid.
 */
#include "plan/tile_cost.h"

#include <math.h>

enum { MOST_CELLS = 32, MOST_HURRIED_INSTRUCTIONS = 2400 };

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
  double seconds = estimate_tiles(s->p, s->pass, &s->d, s->caution, &work);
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
  search s = {p, pass, measure_demands(p->region, pass), caution, most_instructions, .best = INFINITY};
  int axes = pass->frame->axes;
  for (size_t t = 0; t < KF_COUNT(thread_shapes); t++) consider_patches(&s, thread_shapes[t]);
  if (isinf(s.best)) return s.best;
  pass->shape = s.shape;
  described->block_count = (int64_t)s.work.blocks;
  described->threads = s.work.threads;
  described->light = !has_halo(pass) && s.work.registers <= 64 && s.d.direct_loads < 16;
  if (has_halo(pass))
    described->resident = MIN(resident_blocks(p->device, s.work.threads, s.work.registers, s.work.shared),
                              (int)ceil(s.work.blocks / p->device->processors));
  pass->tiles_ahead = tiles_to_prefetch(p, pass, &s.work, described->resident);
  const int *patch = s.shape.patch;
  const char *cells = axes == 1   ? scope_format("%d", patch[0])
                      : axes == 2 ? scope_format("%d x %d", patch[0], patch[1])
                                  : scope_format("%d x %d x %d", patch[0], patch[1], patch[2]);
  int halo = 0;
  for (int axis = 0; axis < AXES; axis++)
    halo = MAX(halo, MAX(pass->halo.side[axis][0], pass->halo.side[axis][1]));
  described->description = !pass->launches.count ? "copy from the workspace"
                           : halo ? scope_format("%s with a halo of %d, %s cells a thread",
                                                 s.shape.sweep ? "swept tile" : "tile", halo, cells)
                                  : scope_format("same thread, %s cells a thread", cells);
  return s.best;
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
    demands d = measure_demands(p->region, it->tiles);
    if (instructions_for(it->tiles, &d) <= most) continue;
    part smaller = *it;
    smaller.tiles = CLONE(it->tiles);
    smaller.seconds = choose_within(p, smaller.tiles, g->caution, most, &smaller);
    if (smaller.seconds > 3 * it->seconds) continue;
    *it = smaller;
    p->left_for_later = true;
  }
}
