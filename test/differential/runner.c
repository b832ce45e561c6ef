/* Reads paths of jobs, one to a line. Runs each unfused and fused, and answers with a line of JSON. One
 * process serves many jobs, so cached plans and code meet regions that they were not made for. */
#include "difference.h"
#include "stage.h"
#include <stdio.h>
#include <stdlib.h>

static kf_status run_once(const stage *loaded, unsigned flags, void **copies) {
  KF_TRY(stage_reset(loaded));
  KF_TRY(stage_run_region(loaded, flags));
  EACH (buffer, loaded->job.buffers) {
    free(*copies);
    *copies = NULL;
    KF_TRY(stage_download(loaded, buffer, copies++));
  }
  return KF_OK;
}

static void note_differences(const stage *loaded, void **unfused, void **fused, json_t *different) {
  EACH (buffer, loaded->job.buffers) {
    if (!buffer->scratch && relative_difference(buffer, *unfused, *fused) != 0)
      json_array_append_new(different, json_string(buffer->name));
    unfused++, fused++;
  }
}

static kf_status compare_runs(const stage *loaded, void **unfused, void **fused, json_t *answer) {
  KF_TRY(run_once(loaded, KF_FUSION_NONE, unfused));
  KF_TRY(run_once(loaded, KF_FUSION_BEST, fused));
  kf_report *report;
  KF_TRY(kf_queue_report(loaded->queue, &report));
  json_t *schedules = json_array(), *reasons = json_array(), *different = json_array();
  json_object_update_new(
      answer, json_pack("{sososo}", "schedules", schedules, "reasons", reasons, "different", different));
  for (uint32_t i = 0; i < report->group_count; i++)
    json_array_append_new(schedules, json_string(report->groups[i].schedule));
  for (uint32_t i = 0; i < report->refusal_count; i++)
    json_array_append_new(reasons, json_string(report->refusals[i].reason));
  if (report->unfused_because && !strstr(report->unfused_because, "timed"))
    json_object_set_new(answer, "error", json_string(report->unfused_because));
  json_t *internalized = json_array();
  json_object_set_new(answer, "internalized", internalized);
  EACH (buffer, loaded->job.buffers)
    if (is_internalized(buffer, report)) json_array_append_new(internalized, json_string(buffer->name));
  kf_report_free(report);
  note_differences(loaded, unfused, fused, different);
  if (strcmp(kf_device_get_info(loaded->device)->target, "nvptx") != 0) return KF_OK;
  /* From its second run on, a region is a CUDA Graph, whose launches overlap. */
  KF_TRY(run_once(loaded, KF_FUSION_BEST, fused));
  note_differences(loaded, unfused, fused, different);
  return KF_OK;
}

int main(int argc, char **argv) {
  enum { MOST_BUFFERS = 64 };
  if (argc != 2) return EXIT_FAILURE;
  stage loaded = {0};
  char path[4096];
  while (fgets(path, sizeof path, stdin)) {
    path[strcspn(path, "\n")] = 0;
    void *copies[2 * MOST_BUFFERS] = {0};
    json_t *answer = json_object();
    kf_status status = stage_load(&loaded, &(options){.device = argv[1]}, path);
    if (!status && loaded.job.buffers.count > MOST_BUFFERS)
      status = kf_fail(KF_UNSUPPORTED, "too many buffers");
    if (!status) status = compare_runs(&loaded, copies, copies + MOST_BUFFERS, answer);
    if (status)
      json_object_set_new(answer, loaded.device ? "error" : "no device",
                          json_string(kf_status_message(status)));
    json_dumpf(answer, stdout, JSON_COMPACT);
    json_decref(answer);
    for (size_t i = 0; i < KF_COUNT(copies); i++) free(copies[i]);
    if (puts("") < 0 || fflush(stdout) || status) return stage_conclude(&loaded, status, path);
  }
  return stage_conclude(&loaded, KF_OK, "");
}
