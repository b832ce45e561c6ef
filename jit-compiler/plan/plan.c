/* The whole pipeline: analyze the region, group its launches, verify and compile each kernel, and back off
 * from any that fails or spills. */
#include "passes/passes.h"
#include "plan/conditions.h"
#include "plan/cost.h"
#include "plan/export.h"
#include "target/target.h"

#include <math.h>
#include <stdlib.h>

/* Launches are grouped this many at a time, which keeps planning linear. Most loop periods divide it. */
enum { WINDOW = 240, TOLERATED_SPILL = 96 };

/* The processor time that analysis and search may take for one region. Past it, launches run as they are. */
static const double HURRIED_SECONDS = 0.75, PATIENT_SECONDS = 8;

typedef struct planning {
  planner p;
  const kfjit_region *recorded;
  const kfjit_code_store *store;
  draft draft;
  kfjit_plan *result;
} planning;

typedef struct compilation {
  planning *planning;
  group_list groups;
  const bundle *bundle;
  bool has_predecessor, has_successor;
  kfjit_step step;
} compilation;

static void dispose_message(void *text) { LLVMDisposeMessage(text); }

static void dump_ir(const planner *p, const char *name, const fused_kernel *k) {
  if (!p->options->dump) return;
  char *text = LLVMPrintModuleToString(k->e->module);
  scope_defer(text, dispose_message);
  p->options->dump(p->options->context, name, text, strlen(text));
}

static kfjit_resources compile(planning *it, fused_kernel *k, const kfjit_step *step) {
  const planner *p = &it->p;
  kfjit_resources resources = {0};
  if (it->store->find(it->store->context, step->code, &resources)) return resources;
  require(kfjit_verify(k->e->module));
  optimize_kernel(p->jit, k);
  scope_poll();
  if (step->starts_early) avoid_read_only_cache(k);
  dump_ir(p, "optimized.ll", k);
  kfjit_code *code = NEW(kfjit_code, 1);
  require(p->jit->target->lower(p->jit, k->e->module, code));
  scope_defer(code->bytes, free);
  if (p->options->dump && !strcmp(p->device->target, "nvptx"))
    p->options->dump(p->options->context, "fused.ptx", code->bytes, strnlen(code->bytes, code->size));
  require(it->store->add(it->store->context, step->code, code, &resources));
  return resources;
}

static bool has_stack(const region *r, int_list launches) {
  EACH (l, launches)
    if (r->launches.at[*l].summary->flow->has_stack || r->launches.at[*l].summary->traps) return true;
  return false;
}

static const char *describe(const bundle *it) {
  return it->parts.count == 1 ? it->parts.at[0]->description
                              : scope_format("%d parts side by side, the first: %s", it->parts.count,
                                             it->parts.at[0]->description);
}

static void compile_bundle(void *context) {
  compilation *c = context;
  planner *p = &c->planning->p;
  int_list launches = {0};
  EACH (it, c->bundle->parts) {
    const group *g = &c->groups.at[c->bundle->groups.at[it - c->bundle->parts.at]];
    if (*it == g->parts.at) verify_group(p->region, g);
    EACH (l, (*it)->launches) PUSH(launches, *l);
  }
  fused_kernel k = fuse_parts(p, c->bundle);
  dump_ir(p, "fuse.ll", &k);
  if (p->options->specialize) specialize_sizes(&k);
  dump_ir(p, "specialize.ll", &k);
  merge_equal_arguments(&k);
  dump_ir(p, "merge-arguments.ll", &k);
  lay_out_parameters(&k);
  /* The first step waits for nothing, but that lets it share its code with later ones. */
  bool starts_early = p->jit->overlaps_launches && (c->has_predecessor || c->has_successor);
  if (starts_early) await_predecessor(&k, c->has_successor);
  dump_ir(p, "parameters.ll", &k);
  if (k.shared_bytes > (int)p->device->shared_per_block)
    refuse("together they need more shared memory than a block can have");
  c->step = (kfjit_step){true,
                         starts_early,
                         hash_of_module(k.e->module),
                         k.blocks,
                         k.threads,
                         k.shared_bytes,
                         k.words.count,
                         launches.count,
                         k.words.at,
                         (uint32_t *)launches.at,
                         describe(c->bundle)};
  kfjit_resources resources = compile(c->planning, &k, &c->step);
  emitter_drop_module(k.e);
  if (!p->options->always && resources.local_bytes > TOLERATED_SPILL && !has_stack(p->region, launches))
    refuse("the fused kernel runs out of registers");
}

/* Replaces the groups of a bundle by more careful ones. */
static group_list without_bundle(planner *p, group_list groups, const bundle *failed, refusal why) {
  group_list rest = {0};
  EACH (g, groups) {
    group_list replacement =
        list_find(failed->groups, (int)(g - groups.at)) < 0 ? (group_list){g, 1} : back_off(p, g, why);
    EACH (it, replacement) PUSH(rest, *it);
  }
  return rest;
}

static void plan_window(planning *it, int first, int end) {
  planner *p = &it->p;
  group_list groups = find_groups(p, first, end);
  if (p->options->hurried)
    EACH (g, groups) hurry_tiles(p, g);
  bundle_list bundles = bundle_groups(p, groups);
  int steps_before = it->draft.steps.count;
  for (int i = 0; i < bundles.count; i++) {
    compilation c = {
        it,
        groups,
        &bundles.at[i],
        i > 0,
        i + 1 < bundles.count,
        {.launch_count = 1, .launches = (uint32_t *)bundles.at[i].launches.at, .schedule = "as recorded"}};
    double left = scope_allow_seconds(INFINITY);
    refusal why = bundles.at[i].parts.count ? attempt(compile_bundle, &c) : (refusal){NULL, -1};
    scope_allow_seconds(left);
    PUSH(it->draft.steps, c.step);
    if (!why.reason) continue;
    groups = without_bundle(p, groups, &bundles.at[i], why);
    bundles = bundle_groups(p, groups);
    it->draft.steps.count = steps_before;
    i = -1;
  }
  EACH (g, groups) it->draft.workspace = MAX(it->draft.workspace, g->workspace);
  EACH (one, bundles) PUSH(it->draft.bundles, *one);
}

static void make_plan(void *context) {
  planning *it = context;
  const kfjit_options *options = it->p.options;
  scope_watch(options->cancelled);
  scope_allow_seconds(options->always ? INFINITY : options->hurried ? HURRIED_SECONDS : PATIENT_SECONDS);
  it->p.region = analyze_region(it->recorded);
  for (int first = 0; first < it->p.region->launches.count; first += WINDOW)
    plan_window(it, first, MIN(first + WINDOW, it->p.region->launches.count));
  it->p.left_for_later |= scope_allow_seconds(INFINITY) <= 0 && options->hurried;
  it->result = export_plan(&it->p, &it->draft);
}

kf_status kfjit_plan_create(kfjit *jit, const kfjit_region *recorded, const kfjit_options *options,
                            const kfjit_code_store *store, kfjit_plan **plan) {
  planning it = {{jit, &jit->device, options}, recorded, store, .result = NULL};
  kf_status status = kfjit_run(jit, make_plan, &it);
  *plan = it.result;
  return status;
}
