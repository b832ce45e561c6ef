#include "program.h"

const char *program_unfused_because(const program *runnable) {
  if (runnable->plan) return runnable->plan->failure;
  const char *asked = runnable->request.unfused_because;
  return asked ? asked : "the fusion is being compiled in the background";
}

/* Each launch's parameters must start on 16 bytes. */
static size_t padded_words(const kfjit_step *step) { return (step->word_count + 1U) & ~1U; }

static kf_status lay_out_launches(program *runnable) {
  const kfjit_plan *plan = program_plan(runnable);
  size_t word_count = 0;
  for (size_t i = 0; plan && i < plan->step_count; i++) word_count += padded_words(&plan->steps[i]);
  runnable->launch_count = plan ? plan->step_count : (size_t)runnable->recording.launches.count;
  runnable->launches = calloc(runnable->launch_count + 1, sizeof *runnable->launches);
  uint64_t *words = runnable->words = calloc(word_count + 1, sizeof *words);
  if (!runnable->launches || !words) return kf_out_of_memory();

  for (size_t i = 0; i < runnable->launch_count; i++) {
    const kfjit_step *step = plan ? &plan->steps[i] : NULL;
    if (!step || !step->fused) {
      runnable->launches[i] = recording_launch(&runnable->recording, step ? step->launches[0] : i);
      continue;
    }
    runnable->launches[i] = (kfp_launch){
        .function = runnable->plan->codes[i]->function,
        .range = {.grid = {step->blocks, 1, 1}, .block = {step->threads, 1, 1}, .shared = step->shared},
        .parameters = words,
        .parameter_bytes = step->word_count * sizeof *words,
        .starts_early = step->starts_early};
    words += padded_words(step);
  }
  return KF_OK;
}

kf_status program_create(kf_device *device, const recording *record, request wanted, cached_plan *plan,
                         program **created) {
  program *runnable = calloc(1, sizeof *runnable);
  if (!runnable) {
    plan_release(plan);
    return kf_out_of_memory();
  }
  runnable->request = wanted;
  runnable->plan = plan;
  kf_status status = recording_keep(&runnable->recording, record);
  if (!status) status = lay_out_launches(runnable);
  if (status)
    program_destroy(device, runnable);
  else
    *created = runnable;
  return status;
}

static void drop_graph(kf_device *device, program *runnable) {
  if (runnable->graph) PLUGIN(device, graph_destroy, runnable->graph);
  runnable->graph = NULL;
  runnable->graph_updated = false;
}

void program_destroy(kf_device *device, program *runnable) {
  drop_graph(device, runnable);
  plan_release(runnable->plan);
  recording_release(&runnable->recording);
  free(runnable->launches);
  free(runnable->words);
  free(runnable);
}

/* These two give a launch its new parameters, and say whether any changed. */
static bool bind_fused(const kfp_launch *launch, const kfjit_step *step, const uint64_t *values,
                       void *workspace) {
  uint64_t *words = (uint64_t *)launch->parameters, differences = 0;
  for (uint32_t i = 0; i < step->word_count; i++) {
    const kfjit_word *word = &step->words[i];
    uint64_t bits = (uint64_t)word->addend;
    if (word->kind == KFJIT_WORD_VALUE) bits += values[word->index];
    if (word->kind == KFJIT_WORD_WORKSPACE) bits += (uintptr_t)workspace;
    differences |= words[i] ^ bits;
    words[i] = bits;
  }
  return differences;
}

static bool bind_unfused(const kfp_launch *launch, const recording *bound, const recording *record) {
  unsigned char *block = (unsigned char *)launch->parameters;
  const unsigned char *wanted = record->parameters.at + (block - bound->parameters.at);
  if (memcmp(block, wanted, launch->parameter_bytes) == 0) return false;
  memcpy(block, wanted, launch->parameter_bytes);
  return true;
}

kf_status program_bind(kf_device *device, program *runnable, const recording *record, void *workspace) {
  recording *bound = &runnable->recording;
  if (!TRY_ASSIGN(bound->discards, record->discards)) return kf_out_of_memory();
  const kfjit_plan *plan = program_plan(runnable);
  for (size_t i = 0; i < runnable->launch_count; i++) {
    const kfp_launch *launch = &runnable->launches[i];
    bool changed = plan && plan->steps[i].fused
                       ? bind_fused(launch, &plan->steps[i], record->values.at, workspace)
                       : bind_unfused(launch, bound, record);
    if (changed && runnable->launch_count == 1) runnable->plain_runs = 0;
    if (!changed || !runnable->graph) continue;
    /* Updating a graph costs more than one launch does. */
    if (runnable->launch_count == 1) {
      runnable->graph_refused = true;
      drop_graph(device, runnable);
      continue;
    }
    runnable->graph_updated = true;
    if (!succeeded(PLUGIN(device, graph_update, runnable->graph, i, launch))) drop_graph(device, runnable);
  }
  runnable->workspace = workspace;
  /* The shapes are equal, so nothing grows or moves. */
  bool copied =
      TRY_ASSIGN(bound->parameters, record->parameters) && TRY_ASSIGN(bound->values, record->values);
  return copied ? KF_OK : kf_out_of_memory();
}

kf_status program_build_graph(kf_device *device, program *runnable) {
  if (runnable->graph_updated) drop_graph(device, runnable);
  if (runnable->graph) return KF_OK;
  return PLUGIN(device, graph_create, runnable->launches, runnable->launch_count, &runnable->graph);
}

/* A graph costs more to build than it saves once, so it waits for the second run. On one launch it saves only
 * a microsecond, and waits until that has clearly become a habit. */
static bool run_as_graph(kf_device *device, program *runnable, kfp_stream *stream) {
  if (!device->plugin->graph_create || runnable->graph_refused) return false;
  if (!runnable->graph && runnable->plain_runs < (runnable->launch_count > 1 ? 1 : 32)) return false;
  runnable->graph_refused = (!runnable->graph && !succeeded(program_build_graph(device, runnable))) ||
                            !succeeded(PLUGIN(device, graph_launch, runnable->graph, stream));
  return !runnable->graph_refused;
}

kf_status program_run(kf_device *device, program *runnable, kfp_stream *stream, bool as_graph,
                      size_t *launched) {
  *launched = runnable->launch_count;
  if (as_graph && runnable->launch_count && run_as_graph(device, runnable, stream)) return KF_OK;
  runnable->plain_runs++;
  for (*launched = 0; *launched < runnable->launch_count; ++*launched) {
    kf_status status = PLUGIN(device, launch, stream, &runnable->launches[*launched]);
    if (status)
      return kf_annotate(status, "the device took only %zu of the region's %zu launches", *launched,
                         runnable->launch_count);
  }
  return KF_OK;
}
