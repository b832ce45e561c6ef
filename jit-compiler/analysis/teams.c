/* Warps and blocks: which threads are in one, and whether they stay together. A thread that returns counts as
 * arrived at its kernel's later barriers, but in a fused kernel it runs on, or waits for the rest of its
 * warp. So a barrier under a branch that splits the block, or a warp operation under one that splits the
 * warp, is "ragged". */
#include "analysis/summary.h"

#include <string.h>

isl_pw_aff *flat_thread_index(const kfjit_launch *launch) {
  isl_pw_aff *index = function_constant(POINT, 0);
  for (int axis = AXES; axis--;) {
    isl_pw_aff *within = KEEP(
        isl_pw_aff_mod_val(isl_pw_aff_copy(function_variable(POINT, axis)), isl_number(launch->block[axis])));
    index = ISL2(pw_aff_add, function_scale(index, launch->block[axis]), within);
  }
  return index;
}

/* Maps points to the same output exactly when their threads are in one warp, or one block. */
static isl_map *team_of_point(const kfjit_launch *launch, team size) {
  isl_pw_aff *name[AXES + 1];
  bool whole_rows = size == TEAM_WARP && launch->block[0] % WARP == 0;
  for (int axis = 0; axis < AXES; axis++) {
    int64_t span = !whole_rows ? launch->block[axis] : axis ? 1 : WARP;
    name[axis] = function_floor_divide(function_variable(POINT, axis), span);
  }
  if (size != TEAM_WARP || whole_rows) return map_of_functions(AXES, name);
  name[AXES] = function_floor_divide(flat_thread_index(launch), WARP);
  return map_of_functions(AXES + 1, name);
}

/* The largest team whose threads, in the same turn of every loop, all leave the block the same way. */
static team team_at_branch(const summary *s, int b) {
  for (team size = TEAM_BLOCK; size > TEAM_THREAD; size--) {
    isl_map *turn =
        KEEP(isl_map_project_out(isl_map_copy(map_keeping(POINT, POINT, POINT)), isl_dim_out, 0, AXES));
    isl_map *together = ISL2(map_flat_range_product, team_of_point(s->launch, size), turn);
    if (!sets_meet(ISL2(set_apply, s->blocks[b].edge[0], together),
                   ISL2(set_apply, s->blocks[b].edge[1], together)))
      return size;
  }
  return TEAM_THREAD;
}

/* Marks the blocks that may run after `b` without passing `stop`. Returns whether one of them returns. */
static bool spread(const summary *s, int b, int stop, bool *marked) {
  bool returns = s->flow->blocks.at[b].returns;
  for (int i = 0; i < 2; i++) {
    int next = s->flow->blocks.at[b].successor[i];
    if (!s->blocks[b].edge[i] || next == stop || marked[next]) continue;
    marked[next] = true;
    returns |= spread(s, next, stop, marked);
  }
  return returns;
}

/* Marks the blocks that run while the threads of a branch are apart. Returns where they rejoin, if they do.
 */
static int find_join(const summary *s, int branch, bool *apart) {
  int count = s->flow->blocks.count;
  for (int join = branch + 1;; join++) {
    memset(apart, 0, count);
    if (!spread(s, branch, join, apart) || join == count) return join;
  }
}

/* The largest team in which a node has one value, given that of its operands. */
static team team_of_value(const summary *s, int n, const team *teams) {
  const node *it = &s->flow->nodes.at[n];
  if (it->role == ROLE_BARRIER) return TEAM_BLOCK;
  if (it->role == ROLE_THREAD_INDEX && s->launch->block[it->axis] > 1)
    return it->axis && s->launch->block[0] % WARP == 0 ? TEAM_WARP : TEAM_THREAD;
  if (it->role == ROLE_LANE || it->role == ROLE_WARP_OPERATION || it->opcode == LLVMAtomicRMW ||
      it->opcode == LLVMAtomicCmpXchg || it->opcode == LLVMAlloca)
    return TEAM_THREAD;
  team size = teams[n];
  EACH (operand, it->operands)
    if (*operand >= 0) size = MIN(size, teams[*operand]);
  return size;
}

bool find_ragged_synchronization(const summary *s) {
  const flow *f = s->flow;
  team *teams = NEW(team, f->nodes.count), *handled = NEW(team, f->blocks.count);
  bool *apart = NEW(bool, f->blocks.count + 1);
  for (int n = 0; n < f->nodes.count; n++) teams[n] = TEAM_BLOCK;
  for (int b = 0; b < f->blocks.count; b++) handled[b] = TEAM_BLOCK;
  for (bool changed = true; changed;) {
    changed = false;
    for (int n = 0; n < f->nodes.count; n++) {
      team size = team_of_value(s, n, teams);
      changed |= size != teams[n];
      teams[n] = size;
    }
    for (int b = 0; b < f->blocks.count; b++) {
      int condition = branch_condition(f, b);
      if (condition < 0 || !s->blocks[b].edge[0] || !s->blocks[b].edge[1] || teams[condition] >= handled[b])
        continue;
      handled[b] = teams[condition];
      team proved = team_at_branch(s, b), size = MAX(handled[b], proved);
      if (size == TEAM_BLOCK) continue;
      apart[find_join(s, b, apart)] = false;
      for (int n = (int)f->kernel->field_count; n < f->nodes.count; n++) {
        const node *it = &f->nodes.at[n];
        if (apart[it->block] &&
            (it->role == ROLE_BARRIER || (it->role == ROLE_WARP_OPERATION && size < TEAM_WARP)))
          return true;
        for (int i = 0; it->opcode == LLVMPHI && i < it->operands.count; i++)
          if ((apart[it->incoming[i]] || it->incoming[i] == b) && teams[n] > size)
            teams[n] = size, changed = true;
      }
    }
  }
  return false;
}
