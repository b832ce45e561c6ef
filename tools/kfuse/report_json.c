#include "report_json.h"

/* Takes both. A failure anywhere leaves NULL, which makes json_pack fail. */
static json_t *append(json_t *list, json_t *item) {
  if (json_array_append_new(list, item) == 0) return list;
  json_decref(list);
  return NULL;
}

static json_t *group_json(const kf_report *report, const kf_group *group) {
  json_t *launches = json_array(), *kernels = json_array();
  for (uint32_t i = 0; i < group->launch_count; i++) {
    launches = append(launches, json_integer(group->launches[i]));
    kernels = append(kernels, json_string(report->kernels[group->launches[i]]));
  }
  return json_pack("{sb ss so so sI sI sI sI sI}", "fused", group->fused, "schedule", group->schedule,
                   "launches", launches, "kernels", kernels, "blocks", (json_int_t)group->blocks, "threads",
                   (json_int_t)group->threads, "shared", (json_int_t)group->shared, "registers",
                   (json_int_t)group->registers, "local_bytes", (json_int_t)group->local_bytes);
}

static json_t *buffer_json(const kf_buffer *buffer) {
  static const char *const places[] = {
      [KF_IN_MEMORY] = "memory", [KF_IN_SHARED] = "shared", [KF_IN_REGISTERS] = "registers"};
  return json_pack("{ss ss sb sb sI}", "name", buffer->name, "place", places[buffer->place], "written",
                   buffer->written, "internalized", buffer->internalized, "saving",
                   (json_int_t)buffer->saving);
}

static json_t *refusal_json(const kf_refusal *refusal) {
  return json_pack("{si si ss? ss}", "first", refusal->first, "second", refusal->second, "buffer",
                   refusal->buffer ? refusal->buffer->name : NULL, "reason", refusal->reason);
}

json_t *report_json(const stage *loaded, const kf_report *report) {
  json_t *internalized = json_array(), *groups = json_array(), *buffers = json_array(),
         *refusals = json_array();
  EACH (buffer, loaded->job.buffers) {
    if (buffer->scratch && is_internalized(buffer, report))
      internalized = append(internalized, json_string(buffer->name));
  }
  for (uint32_t i = 0; i < report->group_count; i++)
    groups = append(groups, group_json(report, &report->groups[i]));
  for (uint32_t i = 0; i < report->buffer_count; i++)
    buffers = append(buffers, buffer_json(&report->buffers[i]));
  for (uint32_t i = 0; i < report->refusal_count; i++)
    refusals = append(refusals, refusal_json(&report->refusals[i]));
  return json_pack("{ss si si so ss? sI so so so}", "device", kf_device_get_info(loaded->device)->name,
                   "launches_recorded", report->launch_count, "launches_run", report->group_count,
                   "internalized", internalized, "unfused_because", report->unfused_because,
                   "workspace_bytes", (json_int_t)report->workspace_bytes, "groups", groups, "buffers",
                   buffers, "refusals", refusals);
}
