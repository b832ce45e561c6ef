/* What the process knows between calls: its embedded kernels, and a workshop for each context. */
#ifndef KFUSE_GRAPH_REGISTRY_H
#define KFUSE_GRAPH_REGISTRY_H

#include "application/catalog.h"

typedef struct workshop {
  struct workshop *next;
  unsigned long long context_id;
  catalog catalog;
  kf_queue *queue; /* only ever records */
  CUfunction idle; /* does nothing */
} workshop;

/* Held for all below. */
extern pthread_mutex_t registry_lock;

/* For the current context. It lasts as long as the process. */
KF_MUST_USE kf_status registry_workshop(workshop **found);
/* NULL unless the function is one that the application embedded, and kfuse can take it. */
kf_kernel *registry_kernel(workshop *shop, CUfunction function);

/* Takes the sequence, and keeps it for as long as the graph or anything made from it lives. */
KF_MUST_USE kf_status registry_attach(workshop *shop, CUgraph graph, kf_sequence *sequence);
KF_MUST_USE kf_status registry_collect(void);

#endif
