#include "report_json.h"

#include "support/file.h"

static kf_status save_buffer(const stage *loaded, const job_buffer *buffer, const char *folder) {
  char *path;
  if (asprintf(&path, "%s/%s.bin", folder, buffer->name) < 0) return kf_out_of_memory();
  void *bytes = NULL;
  kf_status status = stage_download(loaded, buffer, &bytes);
  if (!status) status = kf_write_file(path, bytes, buffer->bytes);
  free(bytes);
  free(path);
  return status;
}

static kf_status print_outcome(const stage *loaded, const options *chosen, const kf_report *report) {
  if (chosen->json) return print_json(report_json(loaded, report));
  printf("%s: launches recorded: %u, run: %u", kf_device_get_info(loaded->device)->name, report->launch_count,
         report->group_count);
  const char *separator = "; internalized: ";
  EACH (buffer, loaded->job.buffers) {
    if (!buffer->scratch || !is_internalized(buffer, report)) continue;
    printf("%s%s", separator, buffer->name);
    separator = ", ";
  }
  if (report->unfused_because && !chosen->no_fusion) printf("; not fused: %s", report->unfused_because);
  putchar('\n');
  return KF_OK;
}

static kf_status run(stage *loaded, const options *chosen) {
  KF_TRY(stage_load(loaded, chosen, chosen->jobs[0]));
  if (chosen->save) KF_TRY(kf_make_folder(chosen->save, 0777));
  KF_TRY(stage_reset(loaded));
  KF_TRY(stage_run_region(loaded, chosen->no_fusion ? KF_FUSION_NONE : KF_FUSION_BEST));
  KF_TRY(kf_queue_wait(loaded->queue));
  EACH (buffer, loaded->job.buffers) {
    if (chosen->save && !buffer->scratch) KF_TRY(save_buffer(loaded, buffer, chosen->save));
  }
  if (!kf_queue_get_statistics(loaded->queue).regions) return print_outcome(loaded, chosen, &(kf_report){0});
  kf_report *report;
  KF_TRY(kf_queue_report(loaded->queue, &report));
  kf_status status = print_outcome(loaded, chosen, report);
  kf_report_free(report);
  return status;
}

int run_command(int argc, char **argv) {
  static const struct argp_option accepted[] = {
      DEVICE_OPTION,
      SOURCE_OPTION,
      JSON_OPTION,
      {"no-fusion", OPTION_NO_FUSION, NULL, 0, "run the launches as they are", 0},
      {"save", OPTION_SAVE, "DIR", 0, "write each buffer that is not scratch as raw DIR/NAME.bin", 0},
      {0}};
  options chosen = parse_options(argc, argv, accepted, 1, "Runs a job file once.");
  stage loaded = {0};
  return stage_conclude(&loaded, run(&loaded, &chosen), chosen.jobs[0]);
}
