/* The tile schedule, for launches whose threads do not cooperate.
 *
 * A frame lays every buffer over one grid of cells, and gives each cell the virtual threads that store to it.
 * A real thread keeps a patch of cells in registers and runs each launch over the patch, trading edges with
 * its neighbours. Cells near the tile's rim go stale as it does; they are the halo, which another tile owns.
 * With no halo this is plain same-thread fusion, coarsened to vector accesses.
 *
 * A tile may also be swept along its last axis, a few rows at a time, with each stage some rows behind the
 * one before. It can then be very long, so that its halo there costs almost nothing.
 *
 * Sets of cells have the dimensions of points, so that loop counters can stand in them. */
#ifndef KFUSE_JIT_PLAN_TILE_H
#define KFUSE_JIT_PLAN_TILE_H

#include "plan/planner.h"

/* The furthest cell that a load may take from registers. */
enum { MOST_REACH = 8 };

/* As cell_of_element takes it. */
typedef struct layout {
  int buffer;
  bool written;
  int64_t origin, pitch[AXES]; /* 0 beyond the frame's axes; all 0 for an input that fits no grid */
} layout;

/* One place that a site may reach, from the cell of its thread. */
typedef struct tap {
  int64_t delta[AXES];
  int inner; /* the element within that cell */
  isl_set *when;
  /* Tells it from the site's other taps, where the variant runs. Without the choices, it takes the address
   * too. */
  isl_set *test;
} tap;

typedef LIST(tap) tap_list;

/* A piece as it runs on some of the cells. */
typedef struct variant {
  const slice *slice; /* NULL if it runs on none of them */
  isl_set *condition; /* on which; NULL for all */
  tap_list *taps;     /* for each site; one with none keeps its address or is not needed */
  int *unrolling;
  bool speculable; /* running it for a thread that does not exist is harmless, bar its stores */
} variant;

/* Some stores of a launch, with at most one virtual thread for each cell. A boundary kernel has a piece for
 * each side, and the turns of a grid-stride loop become virtual threads of their own. */
typedef struct piece {
  const summary *summary;
  int cut;
  int_list stores;
  isl_map *thread; /* cell to point */
  isl_set *cells;
  interval box[AXES];
  interval reach[2][AXES]; /* the cells that it takes from inputs, and from written buffers */
  variant whole;
  bool sensitive; /* stale cells could send it out of bounds or into an endless loop */
} piece;

typedef LIST(const piece *) piece_list;

/* A tap of a stage, with its site and buffer. */
typedef struct stage_tap {
  const tap *tap;
  const site *site;
  int buffer;
} stage_tap;

typedef LIST(stage_tap) stage_tap_list;

typedef struct stage {
  int launch;
  const piece *piece;
  const variant *interior;
  stage_tap_list taps; /* of the whole piece */
} stage;

typedef LIST(stage) stage_list;

typedef struct frame {
  int axes;
  LIST(layout) layouts;
  stage_list stages;
  interval box[AXES];
  bool wraps[AXES];        /* the box is a ring along the axis */
  interval interior[AXES]; /* tiles within it take the path with no boundary tests */
} frame;

/* Cells on the low and the high side of each axis. */
typedef struct rim {
  int side[AXES][2];
} rim;

/* A buffer whose cells a pass keeps in registers. */
typedef struct holding {
  const layout *layout;
  bool written;
  bool loaded, stored;    /* at the start and at the end */
  bool loaded_inside;     /* the interior cells' old values matter too */
  bool through;           /* stored at each site instead, because data decide which cells change */
  int64_t source, target; /* offsets into the workspace, or AT_HOME */
  isl_set **changed;      /* for each element of a cell, where a store to its home is due */
  rim ghosts;             /* how far loads reach */
  int lead, tail,
      lag; /* in a sweep: the first row of a patch that is loaded, kept, and behind which it is stored */
} holding;

#define AT_HOME INT64_MIN

typedef struct tile_shape {
  int threads[AXES], patch[AXES];
  int sweep;    /* the rows of a swept tile, or 0 */
  int prefetch; /* how many rows early a sweep loads */
} tile_shape;

typedef struct tile_pass {
  const frame *frame;
  stage_list stages;
  int_list launches;
  LIST(holding) holdings;
  rim *stale; /* for each stage, the cells that it computes from stale ones */
  rim halo;
  int loop_start, period, turns; /* stages that repeat; no loop if turns is 0 */
  int *lags;                     /* for each stage, how many rows behind it runs in a sweep */
  tile_shape shape;
  int64_t tiles_ahead; /* along the last axis, to the tile that each has the cache fetch; 0 for none */
} tile_pass;

/* NULL if nothing about the launch itself stands in the way. */
const char *why_not_tiled(const launch *l);
/* Refuses launches that fit no frame. `refused` then gets the index of the first at fault. */
const frame *find_frame(region *r, int_list launches, int *refused);
/* Fills in the layouts of a frame with one axis or as many as the launches suggest. */
void guess_layouts(region *r, int_list launches, bool flat, frame *f);
/* Whether one axis is the better guess. */
bool looks_flat(const region *r, int_list launches, const frame *with_pitches);
piece_list pieces_of(const region *r, const frame *f, int l);
const variant *variant_within(const piece *it, const interval *box);

/* The loads come first. */
stage_tap_list taps_of(const region *r, const stage *s, const variant *v);

const layout *layout_of(const frame *f, int b);
holding *holding_of(const tile_pass *pass, int b);
/* A tap's distance along an axis, the short way round a ring. */
int tap_distance(const frame *f, const tap *it, int axis);
isl_set *cells_in(const interval *box);

/* Picks the pass's shape, and returns its time. Infinite if none fits. */
double choose_shape(const planner *p, tile_pass *pass, int caution, part *described);
static inline bool is_swept(const tile_pass *pass, int axis) {
  return pass->shape.sweep && axis == pass->frame->axes - 1;
}
static inline int tile_side(const tile_pass *pass, int axis) {
  return is_swept(pass, axis) ? pass->shape.sweep : pass->shape.threads[axis] * pass->shape.patch[axis];
}
/* Fills in the lags. Returns the words that a thread carries from one step of a sweep to the next, for each
 * cell of a row. */
int plan_sweep(const region *r, tile_pass *pass);
/* A sweep starts this many rows before its tile, and takes so many steps. */
int sweep_warm_up(const tile_pass *pass);
int sweep_steps(const tile_pass *pass);
/* The cells along an axis that a tile touches in any way, from its corner. */
interval tile_span(const tile_pass *pass, int axis);
/* Each element of a written cell has a register of its own; an input's stay packed until they are used. */
static inline int cell_bytes(const region *r, const holding *h) {
  return (int)h->layout->pitch[0] * r->buffers.at[h->layout->buffer].unit;
}
static inline int cell_words(const region *r, const holding *h) {
  return (int)MAX(ceil_divide(cell_bytes(r, h), 4), h->written ? h->layout->pitch[0] : 0);
}
/* Whether the piece covers only a few cells along the axis, as a boundary kernel does. */
static inline bool is_strip(const frame *f, const piece *it, int axis) {
  return interval_size(it->box[axis]) <= 2 && interval_size(f->box[axis]) > MOST_REACH && !f->wraps[axis];
}
/* Rounded along x to whole patches, which keeps vectors aligned. */
int halo_side(const tile_pass *pass, int axis, int side);
static inline int tile_step(const tile_pass *pass, int axis) {
  return tile_side(pass, axis) - halo_side(pass, axis, 0) - halo_side(pass, axis, 1);
}
/* The first cell that the first tile owns, and the number of tiles. */
int64_t first_cell(const tile_pass *pass, int axis);
int64_t tile_count(const tile_pass *pass, int axis);
/* Whether a tile computes cells that another owns. On a ring, the last tile always does. */
bool has_halo(const tile_pass *pass);
/* What is certain of the alignment of a patch's rows, in bytes. */
int row_alignment(const region *r, const layout *l, int patch_width);

#endif
