/* A span is recorded as a region, with its free nodes as discards, and the planned launches take over its
 * kernel nodes. Allocation and free nodes cannot move, so those launches must all fit into a window in which
 * every allocation that they still use is live. If they do not, each run of launches between such nodes is
 * fused by itself. */
#include "span.h"

#include "jit-compiler/fusion.h"

static kf_status record(kf_queue *queue, const node *at) {
  void *address = (void *)at->address;
  switch (at->role) {
  case ROLE_KERNEL: return launch_as_given(queue, at->kernel, &at->launch);
  case ROLE_FILL: return kf_fill(queue, address, &at->pattern, at->pattern_size, at->size);
  case ROLE_COPY: return kf_copy(queue, address, (void *)at->source, at->size);
  case ROLE_FREE: return kf_discard(queue, address, at->size);
  default: return KF_OK;
  }
}

static kf_status plan(kf_queue *queue, span whole, kf_sequence **sequence) {
  KF_TRY(kf_fusion_start(queue));
  kf_status status = KF_OK;
  for (size_t i = 0; i < whole.count && !status; i++) status = record(queue, whole.nodes[i]);
  if (!status) status = kf_fusion_finish(queue, 0, sequence);
  if (status) kf_keep_first(&status, kf_fusion_abandon(queue));
  return status;
}

static bool points_at(span whole, const node *launch, const node *memory) {
  CUdeviceptr first = memory->address - KFJIT_ONE_BASED_BYTES, end = memory->address + memory->size;
  bool next_starts_at_end = false;
  for (size_t i = 0; i < whole.count; i++)
    next_starts_at_end |= whole.nodes[i]->role == ROLE_ALLOCATE && whole.nodes[i]->address == end;
  const kf_layout *layout = kf_kernel_layout(launch->kernel);
  for (const kf_slot *field = layout->fields; field < layout->fields + layout->field_count; field++) {
    CUdeviceptr pointer =
        field->read || field->written ? pointer_argument(layout, field, &launch->launch) : 0;
    if (pointer >= first && pointer < end + !next_starts_at_end) return true;
  }
  return false;
}

/* The report has no buffer for what analysis could not follow. */
static bool has_unfused_user(span whole, const node *memory, const kf_report *report) {
  for (const kf_group *group = report->groups; group < report->groups + report->group_count; group++) {
    const node *kept = kept_kernel(whole, group);
    if (kept && points_at(whole, kept, memory)) return true;
  }
  return false;
}

/* Whether the memory of allocation or free node `index` lives only within the span, and only on chip. */
static bool is_unused(span whole, size_t index, const kf_report *report) {
  const node *memory = whole.nodes[index];
  bool paired = false, internalized = false;
  for (size_t i = 0; i < whole.count; i++)
    paired |= whole.nodes[i]->address == memory->address &&
              (memory->role == ROLE_FREE ? i < index && whole.nodes[i]->role == ROLE_ALLOCATE
                                         : i > index && whole.nodes[i]->role == ROLE_FREE);
  for (uint32_t i = 0; i < report->buffer_count; i++) {
    const kf_extent *reached = &report->extents[i];
    if (!ranges_overlap((CUdeviceptr)reached->start, reached->size, memory->address, memory->size)) continue;
    if (!report->buffers[i].internalized) return false;
    internalized = true;
  }
  return paired && internalized && !has_unfused_user(whole, memory, report);
}

/* After the last allocation and before the first free that matter. */
static span find_window(span whole, const kf_report *report) {
  size_t first = 0, last = whole.count - 1;
  while (!is_launch(whole.nodes[first])) first++;
  while (!is_launch(whole.nodes[last])) last--;
  size_t end = last + 1;
  for (size_t i = first; i < last; i++) {
    if (is_launch(whole.nodes[i]) || is_unused(whole, i, report)) continue;
    if (whole.nodes[i]->role == ROLE_ALLOCATE)
      first = i;
    else if (i < end)
      end = i;
  }
  return (span){whole.nodes + first, first < end ? end - first : 0};
}

static size_t count_role(span part, node_role role) {
  size_t count = 0;
  for (size_t i = 0; i < part.count; i++) count += part.nodes[i]->role == role;
  return count;
}

static bool fuses_any(const kf_report *report) {
  for (uint32_t i = 0; i < report->group_count; i++)
    if (report->groups[i].fused) return true;
  return false;
}

static kf_status try_span(import *job, span whole, bool *fits) {
  *fits = true;
  size_t kernels = count_role(whole, ROLE_KERNEL);
  if (!kernels || kernels + count_role(whole, ROLE_FILL) + count_role(whole, ROLE_COPY) < 2) return KF_OK;
  kf_sequence *sequence = NULL;
  kf_report *report = NULL;
  kf_status status = plan(job->shop->queue, whole, &sequence);
  if (kf_status_code(status) == KF_INVALID_ARGUMENT) {
    log_line("%zu nodes stay as they are: %s", whole.count, kf_status_message(status));
    kf_status_free(status);
    return KF_OK;
  }
  /* Asking for the graph settles which plan it has. */
  if (!status) status = kf_sequence_graph(sequence, &(void *){NULL});
  if (!status) status = kf_sequence_report(sequence, &report);
  span window = {0};
  if (!status && fuses_any(report)) {
    window = find_window(whole, report);
    *fits = count_role(window, ROLE_KERNEL) >= report->group_count;
  }
  if (window.count && *fits) {
    status = registry_attach(job->shop, job->nodes.graph, sequence);
    if (!status) status = rewrite_span(job, whole, window, sequence, report);
  } else {
    kf_keep_first(&status, kf_sequence_destroy(sequence));
  }
  kf_report_free(report);
  return status;
}

kf_status fuse_span(import *job, span whole) {
  bool fits;
  KF_TRY(try_span(job, whole, &fits));
  if (fits) return KF_OK;
  log_line("the plan for %zu nodes does not fit between their allocations and frees", whole.count);
  for (size_t first = 0, end = 1; end <= whole.count; end++) {
    if (end < whole.count && (!is_launch(whole.nodes[end]) || is_launch(whole.nodes[end - 1]))) continue;
    if (end - first < whole.count) KF_TRY(try_span(job, (span){whole.nodes + first, end - first}, &fits));
    first = end;
  }
  return KF_OK;
}
