/* A CUDA Graph, read into chains of nodes. */
#ifndef KFUSE_GRAPH_NODES_H
#define KFUSE_GRAPH_NODES_H

#include "application/memory.h"
#include "registry.h"

typedef enum node_role {
  ROLE_FOREIGN,
  ROLE_KERNEL,
  ROLE_FILL,
  ROLE_COPY,
  ROLE_ALLOCATE,
  ROLE_FREE
} node_role;

typedef struct node {
  CUgraphNode handle;
  CUgraphNodeType type;
  uint32_t edges_in, edges_out;
  bool has_special_edge;        /* such as a programmatic dependency */
  bool starts_early;            /* it has one of those coming in */
  struct node *previous, *next; /* across an edge that is the only way out of one and into the other */

  node_role role;
  kf_kernel *kernel;
  CUDA_KERNEL_NODE_PARAMS launch; /* with a copy of the parameters, which outlives changes to the node */
  void **arguments;               /* that copy: a pointer to each, and then their values */
  CUdeviceptr address, source;    /* of what is filled, copied, allocated or freed */
  size_t size;
  uint32_t pattern, pattern_size;
} node;

typedef struct node_list {
  CUgraph graph;
  node *at; /* in the driver's order, so that each run treats a graph alike */
  node **by_handle;
  size_t count;
  bool is_fixed; /* it allocates or frees, so CUDA refuses to remove its nodes */
  survey reserved;
} node_list;

/* In nodes.c. Reads the types and the edges, and leaves every node foreign. Free the list even after a
 * failure. */
KF_MUST_USE kf_status nodes_read(CUgraph graph, node_list *nodes);
void nodes_free(node_list *nodes);
/* In recognize.c. Gives a role to each node that kfuse can take. */
KF_MUST_USE kf_status nodes_recognize(node_list *nodes, workshop *shop);

static inline bool is_launch(const node *at) {
  return at->role == ROLE_KERNEL || at->role == ROLE_FILL || at->role == ROLE_COPY;
}

#endif
