/* A loop's stretches share a route, which is bound anew for each. So their parameters are copied as they
 * come. */
#include "sequence_graph.h"

#include "rehearsal.h"
#include <sys/param.h>

typedef struct chain {
  LIST(kfp_launch) launches;
  LIST(unsigned char) parameters;
} chain;

static size_t padded_bytes(const kfp_launch *launch) {
  return roundup(launch->parameter_bytes, KFJIT_BLOCK_ALIGNMENT);
}

static kf_status append_route(void *context, const route *bound, int first_step) {
  chain *all = context;
  for (const kfp_launch *launch = bound->launches + first_step;
       launch < bound->launches + bound->launch_count; launch++) {
    if (!TRY_PUSH(all->launches, *launch) ||
        !TRY_RESERVE(all->parameters, all->parameters.count + padded_bytes(launch)))
      return kf_out_of_memory();
    memcpy(all->parameters.at + all->parameters.count, launch->parameters, launch->parameter_bytes);
    all->parameters.count += (int)padded_bytes(launch);
  }
  return KF_OK;
}

kf_status build_sequence_graph(runner *self, const recording *record, submission job, kfp_graph **graph) {
  chain all = {0};
  job.is_dry = true, job.judge = rehearse, job.take_route = append_route, job.context = &all;
  kf_status status = runner_run(self, record, &job);
  const unsigned char *next = all.parameters.at;
  EACH (launch, all.launches) {
    launch->parameters = next;
    next += padded_bytes(launch);
  }
  if (!status) status = PLUGIN(self->device, graph_create, all.launches.at, all.launches.count, graph);
  free(all.launches.at);
  free(all.parameters.at);
  return status;
}
