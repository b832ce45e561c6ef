/* Puts independent parts side by side in one launch. Each goes into the first launch after those that it
 * follows, if it fits in there: all get the registers and block size of the greediest, which only light parts
 * and ones too small to fill the device can afford. */
#include "context.h"
#include "plan/cost.h"

static bool lists_conflict(const region *r, int_list a, int_list b) {
  int ignored = 0;
  EACH (one, a)
    EACH (other, b)
      if (launches_conflict(&r->launches.at[*one], &r->launches.at[*other], &ignored)) return true;
  return false;
}

static bool fits_beside(const planner *p, const bundle *host, const part *guest) {
  int64_t blocks = guest->block_count;
  int words = guest->words;
  bool light = guest->light;
  EACH (it, host->parts) {
    blocks += (*it)->block_count;
    words += (*it)->words;
    light &= (*it)->light && (*it)->threads == guest->threads;
  }
  return host->open && blocks <= INT32_MAX && words <= KFJIT_MAX_WORDS &&
         (light || p->options->always || blocks <= 2 * (int64_t)p->device->processors);
}

static void add_part(bundle *to, const part *it, int group_index) {
  PUSH(to->parts, it);
  PUSH(to->groups, group_index);
  EACH (l, it->launches) PUSH(to->launches, *l);
}

/* A launch that met no company runs as it was recorded, unless coarsening it is a clear gain, or it is so
 * brief that starting early is one. For that it is compiled again with its own threads. */
static void settle_lone_launch(planner *p, bundle *lone, group *g, bool has_neighbours) {
  double recorded = unfused_seconds(p, g->launches.at[0]);
  if (!p->options->always && g->seconds <= 0.8 * recorded) return;
  lone->parts.count = 0;
  if (p->options->always || !has_neighbours || !p->jit->overlaps_launches || recorded > 8 * LAUNCH_SECONDS)
    return;
  p->left_for_later |= p->options->hurried;
  group unchanged = {g->launches, .caution = g->caution};
  if (p->options->hurried || try_plan_blocks(p, &unchanged).reason) return;
  *g = unchanged;
  PUSH(lone->parts, g->parts.at);
}

bundle_list bundle_groups(planner *p, group_list groups) {
  bundle_list bundles = {0};
  EACH (g, groups) {
    /* Groups take turns with the workspace, so one that uses it has its launches to itself. */
    bool sociable = g->parts.count == 1 && !g->workspace;
    int host = bundles.count;
    for (int earlier = bundles.count - 1;
         sociable && earlier >= 0 && !lists_conflict(p->region, bundles.at[earlier].launches, g->launches);
         earlier--)
      if (fits_beside(p, &bundles.at[earlier], g->parts.at)) host = earlier;
    if (!g->parts.count) PUSH(bundles, (bundle){.launches = g->launches});
    EACH (it, g->parts) {
      if (host == bundles.count) PUSH(bundles, (bundle){.open = sociable});
      add_part(&bundles.at[host++], it, (int)(g - groups.at));
    }
    /* What follows the group must also follow its last copy. */
    if (g->parts.count > 1) bundles.at[host - 1].launches = g->launches;
  }
  EACH (it, bundles)
    if (it->parts.count == 1 && groups.at[it->groups.at[0]].launches.count == 1)
      settle_lone_launch(p, it, &groups.at[it->groups.at[0]], bundles.count > 1);
  /* Starting where the launch before ended finds that end of the buffers still in the cache. */
  for (int i = 1; i < bundles.count && p->region->bytes > (int64_t)p->device->cache_bytes; i++)
    bundles.at[i].backward =
        bundles.at[i].parts.count == 1 && bundles.at[i].parts.at[0]->tiles && !bundles.at[i - 1].backward;
  return bundles;
}
