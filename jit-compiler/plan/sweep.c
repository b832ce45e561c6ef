/* Skews the stages of a pass for a sweep. All versions of a buffer share one sliding window of rows, so a
 * stage must stay behind the stores whose results it reads, and behind the loads whose rows it overwrites. */
#include "plan/tile.h"

int plan_sweep(const region *r, tile_pass *pass) {
  int axis = pass->frame->axes - 1, carried = 0, lag = 0;
  /* For each holding, how far back its latest version is born and last read. */
  struct version {
    bool exists, stored;
    int born, read;
  } *versions = NEW(struct version, pass->holdings.count);
  pass->lags = NEW(int, pass->stages.count);
  EACH (s, pass->stages) {
    EACH (t, s->taps) {
      const struct version *v = &versions[holding_of(pass, t->buffer) - pass->holdings.at];
      if (t->site->writes && v->exists) lag = MAX(lag, v->read);
      if (t->site->reads && v->stored) lag = MAX(lag, v->born + tap_distance(pass->frame, t->tap, axis));
    }
    pass->lags[s - pass->stages.at] = lag;
    EACH (t, s->taps) {
      holding *h = holding_of(pass, t->buffer);
      struct version *v = &versions[h - pass->holdings.at];
      int back = lag - tap_distance(pass->frame, t->tap, axis);
      if (!v->exists) *v = (struct version){true, false, back, back}, h->lead = h->tail = -back;
      h->lead = MAX(h->lead, -back);
      h->tail = MIN(h->tail, -back);
      v->born = MIN(v->born, back);
      v->read = MAX(v->read, back);
      if (!t->site->writes) continue;
      carried += (v->read - v->born) * cell_words(r, h);
      /* The stage itself may still read rows behind the one that it stores. */
      *v = (struct version){true, true, h->lag = lag, MAX(v->read, lag)};
    }
  }
  EACH (h, pass->holdings)
    carried +=
        (versions[h - pass->holdings.at].read - versions[h - pass->holdings.at].born) * cell_words(r, h);
  return carried;
}

int sweep_warm_up(const tile_pass *pass) {
  int rows = 0;
  EACH (h, pass->holdings)
    rows = MAX(rows,
               h->lead + pass->shape.prefetch + (h->written ? 0 : h->ghosts.side[pass->frame->axes - 1][0]));
  return rows;
}

int sweep_steps(const tile_pass *pass) {
  int axis = pass->frame->axes - 1, lag = 0;
  EACH (h, pass->holdings) lag = MAX(lag, h->stored ? h->lag : 0);
  return (int)ceil_divide(sweep_warm_up(pass) + pass->shape.sweep - halo_side(pass, axis, 1) + lag,
                          pass->shape.patch[axis]);
}

interval tile_span(const tile_pass *pass, int axis) {
  if (!is_swept(pass, axis)) return (interval){0, tile_side(pass, axis)};
  interval rows = {0, 0};
  EACH (h, pass->holdings)
    rows = (interval){MIN(rows.low, h->tail), MAX(rows.high, h->lead + pass->shape.prefetch)};
  return (interval){rows.low - sweep_warm_up(pass),
                    rows.high - sweep_warm_up(pass) + (int64_t)sweep_steps(pass) * pass->shape.patch[axis]};
}
