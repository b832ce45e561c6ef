#include "plan/tile_cost.h"

#include <math.h>
#include <stdlib.h>

enum { SPARE_REGISTERS = 28 };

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

demands measure_demands(const region *r, tile_pass *pass) {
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

int registers_for(const tile_pass *pass, const demands *d) {
  const int *patch = pass->shape.patch;
  int cells = patch[0] * patch[1] * patch[2];
  /* Near the boundary, a stencil also holds its conditions and the old cells. */
  return SPARE_REGISTERS + (int)(cells * fmax(d->live_words, has_halo(pass) ? 2.4 : 1)) +
         (pass->shape.sweep ? cells / patch[pass->frame->axes - 1] * d->carried_words * 3 / 2 : 0);
}

int instructions_for(const tile_pass *pass, const demands *d) {
  const int *patch = pass->shape.patch;
  return patch[0] * patch[1] * patch[2] *
         ((pass->shape.sweep ? d->unrolled_size : d->size) + 12 * pass->holdings.count);
}

double estimate_tiles(const planner *p, const tile_pass *pass, const demands *d, int caution, load *work) {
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
