#include "stage.h"

#include "cc.h"
#include "support/file.h"

enum { MAX_JOB_BYTES = 64 << 20 };

static char *resolve_source(const char *job_path, const char *source) {
  const char *slash = strrchr(job_path, '/');
  int folder_length = slash && source[0] != '/' ? (int)(slash + 1 - job_path) : 0;
  char *path;
  return asprintf(&path, "%.*s%s", folder_length, job_path, source) < 0 ? NULL : path;
}

/* Takes `path`. */
static kf_status load_module(stage *self, char *path) {
  if (!path) return kf_out_of_memory();
  bool loaded = self->module && strcmp(path, self->module_path) == 0;
  free(self->module_path);
  self->module_path = path;
  if (loaded) return KF_OK;
  kf_module *old = self->module;
  self->module = NULL;
  KF_TRY(kf_module_unload(old));
  return cc_load_module(self->device, path, &self->module);
}

static kf_status allocate(const stage *self, job_buffer *buffer) {
  KF_TRY(kf_allocate(self->device, KF_MEMORY_DEVICE, buffer->bytes ? buffer->bytes : 1, 0,
                     (void **)&buffer->memory));
  return kf_memory_set_name(self->device, buffer->memory, buffer->name);
}

static kf_status bind(const stage *self, job_launch *launch) {
  KF_TRY(kf_module_kernel(self->module, launch->kernel_name, &launch->kernel));
  const kf_layout *layout = kf_kernel_layout(launch->kernel);
  if (!(launch->parameters = calloc(layout->parameter_bytes + 1, 1))) return kf_out_of_memory();
  return job_pack_arguments(&self->job, launch, layout, launch->parameters);
}

static kf_status read_job(stage *self, const char *path) {
  EACH (buffer, self->job.buffers) KF_TRY(kf_free(self->device, buffer->memory));
  job_clear(&self->job);
  char *text;
  size_t size;
  KF_TRY(kf_read_file(path, MAX_JOB_BYTES, &text, &size));
  kf_status status = job_parse(text, size, &self->job);
  free(text);
  return status;
}

kf_status stage_load(stage *self, const options *chosen, const char *path) {
  KF_TRY(read_job(self, path));
  if (!self->device) KF_TRY(kf_device_open(chosen->device, &self->device));
  if (!self->queue) KF_TRY(kf_queue_create(self->device, KF_QUEUE_ENABLE_FUSION, &self->queue));
  KF_TRY(load_module(self, chosen->source ? strdup(chosen->source) : resolve_source(path, self->job.source)));
  EACH (buffer, self->job.buffers) KF_TRY(kf_annotate(allocate(self, buffer), "buffer '%s'", buffer->name));
  EACH (launch, self->job.launches) KF_TRY(kf_annotate(bind(self, launch), "%s", launch->where));
  return KF_OK;
}

int stage_conclude(stage *self, kf_status status, const char *path) {
  /* Closing would otherwise run what a failed job had recorded. */
  if (kf_queue_in_fusion_mode(self->queue)) kf_keep_first(&status, kf_fusion_abandon(self->queue));
  job_clear(&self->job);
  free(self->module_path);
  return conclude(kf_annotate(status, "%s", path), self->device);
}

static kf_status queue_launches(const stage *self, const launch_order *order, kf_queue *queue) {
  EACH (index, *order) {
    const job_launch *launch = &self->job.launches.at[*index];
    kf_status status = kf_launch_packed(queue, launch->kernel, launch->range, launch->parameters,
                                        kf_kernel_layout(launch->kernel)->parameter_bytes);
    if (status) return kf_annotate(status, "%s", launch->where);
  }
  return KF_OK;
}

kf_status stage_reset(const stage *self) {
  EACH (buffer, self->job.buffers) KF_TRY(kf_fill(self->queue, buffer->memory, "", 1, buffer->bytes));
  KF_TRY(queue_launches(self, &self->job.setup, self->queue));
  return kf_queue_wait(self->queue);
}

kf_status stage_queue(const stage *self, kf_queue *queue) {
  KF_TRY(queue_launches(self, &self->job.order, queue));
  EACH (buffer, self->job.buffers)
    if (buffer->scratch) KF_TRY(kf_discard(queue, buffer->memory, buffer->bytes));
  return KF_OK;
}

static kf_status record(const stage *self) {
  KF_TRY(kf_fusion_start(self->queue));
  return stage_queue(self, self->queue);
}

kf_status stage_run_region(const stage *self, unsigned flags) {
  KF_TRY(record(self));
  return kf_fusion_complete(self->queue, flags);
}

kf_status stage_finish_region(const stage *self, unsigned flags, kf_sequence **sequence) {
  KF_TRY(record(self));
  return kf_fusion_finish(self->queue, flags, sequence);
}

kf_status stage_download(const stage *self, const job_buffer *buffer, void **bytes) {
  if (!(*bytes = malloc(buffer->bytes + 1))) return kf_out_of_memory();
  KF_TRY(kf_download(self->queue, *bytes, buffer->memory, buffer->bytes));
  return kf_queue_wait(self->queue);
}

bool is_internalized(const job_buffer *buffer, const kf_report *report) {
  bool written = false;
  for (const kf_buffer *part = report->buffers; part && part < report->buffers + report->buffer_count;
       part++) {
    if (!part->written || !buffer_holds(buffer, part->pointer)) continue;
    if (!part->internalized) return false;
    written = true;
  }
  return written;
}
