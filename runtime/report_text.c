#include "report_text.h"

#include "support/util.h"
#include <stdio.h>

/* A time loop repeats a few things many times, and the structured report has them all. */
enum { MAX_LINES = 40, MAX_NAMES = 10 };

static const char *plural(uint32_t count) { return count == 1 ? "" : "es"; }

static void print_bytes(FILE *text, uint64_t bytes) {
  if (bytes < 10000)
    fprintf(text, "%u bytes", (unsigned)bytes);
  else if (bytes < 1000000)
    fprintf(text, "%.0f kB", (double)bytes / 1e3);
  else
    fprintf(text, "%.1f MB", (double)bytes / 1e6);
}

static void print_launch(FILE *text, const kf_report *report, uint32_t launch) {
  fprintf(text, "%s #%u", report->kernels[launch], launch);
}

static void print_group(FILE *text, const kf_report *report, uint32_t index) {
  const kf_group *group = &report->groups[index];
  fprintf(text, "  group %u: ", index);
  for (uint32_t i = 0; i < group->launch_count && i < MAX_NAMES; i++) {
    if (i) fputs(", ", text);
    print_launch(text, report, group->launches[i]);
  }
  if (group->launch_count > MAX_NAMES) fprintf(text, " and %u more", group->launch_count - MAX_NAMES);
  if (!group->fused) {
    fputs(", as recorded\n", text);
    return;
  }
  fprintf(text, "%s%s; %u x %u threads", group->launch_count ? "\n    " : "", group->schedule, group->blocks,
          group->threads);
  if (group->shared) fprintf(text, ", %u bytes of dynamic shared memory", group->shared);
  if (group->registers) fprintf(text, ", %u registers", group->registers);
  if (group->local_bytes) fprintf(text, ", %u bytes of local memory", group->local_bytes);
  fputc('\n', text);
}

static void print_buffer(FILE *text, const kf_report *report, uint32_t index) {
  const kf_buffer *buffer = &report->buffers[index];
  const char *place = buffer->place == KF_IN_SHARED ? "shared memory" : "registers";
  fprintf(text, "  buffer %s: %s", buffer->name,
          buffer->internalized ? "internalized"
          : buffer->written    ? "written"
                               : "only read");
  if (buffer->place != KF_IN_MEMORY)
    fprintf(text, buffer->internalized ? " in %s" : ", and forwarded through %s", place);
  if (buffer->saving && !buffer->internalized) {
    fputs("; giving it up would save ", text);
    print_bytes(text, buffer->saving);
  }
  fputc('\n', text);
}

static void print_refusal(FILE *text, const kf_report *report, uint32_t index) {
  const kf_refusal *refusal = &report->refusals[index];
  fputs("  not fused: ", text);
  print_launch(text, report, refusal->first);
  if (refusal->second != refusal->first) {
    fputs(" with ", text);
    print_launch(text, report, refusal->second);
  }
  if (refusal->buffer) fprintf(text, ", over buffer %s", refusal->buffer->name);
  fprintf(text, ": %s\n", refusal->reason);
}

static void print_list(FILE *text, const kf_report *report, uint32_t count, const char *things,
                       void (*print)(FILE *, const kf_report *, uint32_t)) {
  for (uint32_t i = 0; i < count && i < MAX_LINES; i++) print(text, report, i);
  if (count > MAX_LINES) fprintf(text, "  and %u more %s\n", count - MAX_LINES, things);
}

char *report_text(const kf_report *report) {
  char *result = NULL;
  size_t size;
  FILE *text = open_memstream(&result, &size);
  if (!text) return NULL;
  fprintf(text, "%u recorded launch%s became %u launch%s (ended by %s)\n", report->launch_count,
          plural(report->launch_count), report->group_count, plural(report->group_count), report->ended_by);
  if (report->unfused_because) fprintf(text, "  not fused: %s\n", report->unfused_because);
  if (report->provisional) fputs("  provisional: a better plan follows if the region recurs\n", text);
  if (report->seconds > 0 && report->unfused_seconds > 0 && !report->unfused_because)
    fprintf(text, "  timed on its own runs: %.1f us, against %.1f us as recorded\n", 1e6 * report->seconds,
            1e6 * report->unfused_seconds);
  print_list(text, report, report->group_count, "groups", print_group);
  print_list(text, report, report->buffer_count, "buffers", print_buffer);
  print_list(text, report, report->refusal_count, "refusals", print_refusal);
  if (report->workspace_bytes) {
    fputs("  workspace: ", text);
    print_bytes(text, report->workspace_bytes);
    fputc('\n', text);
  }
  bool complete = !ferror(text);
  if (fclose(text) == 0 && complete) return result;
  free(result);
  return NULL;
}
