#include "report_json.h"

/* Within a quoted Graphviz label, which also expands entities. */
static void print_label(const char *text) {
  for (; *text; text++) {
    if (*text == '"' || *text == '\\') putchar('\\');
    if (*text == '&')
      fputs("&amp;", stdout);
    else
      putchar(*text == '\n' || *text == '\r' ? ' ' : *text);
  }
}

static void draw_groups(const kf_report *report) {
  for (uint32_t i = 0; i < report->group_count; i++) {
    const kf_group *group = &report->groups[i];
    printf("  subgraph cluster_%u {\n    label=\"group %u: ", i, i);
    print_label(group->schedule);
    printf("\"; style=\"%s\"; fillcolor=\"#e3f2e1\";\n", group->fused ? "rounded,filled" : "rounded,dotted");
    for (uint32_t j = 0; j < group->launch_count; j++) {
      printf("    n%u [label=\"", group->launches[j]);
      print_label(report->kernels[group->launches[j]]);
      printf(" #%u\"];\n", group->launches[j]);
    }
    puts("  }");
  }
}

static void find_use(const job_launch *launch, const job_buffer *buffer, bool *read, bool *written) {
  const kf_layout *layout = kf_kernel_layout(launch->kernel);
  *read = *written = false;
  for (const kf_slot *field = layout->fields; field < layout->fields + layout->field_count; field++) {
    const void *pointer;
    if (field->kind != KF_VALUE_POINTER) continue;
    memcpy(&pointer, launch->parameters + field->offset, sizeof pointer);
    if (!buffer_holds(buffer, pointer)) continue;
    *read |= field->read;
    *written |= field->written;
  }
}

/* An edge from each writer of the buffer to its readers, dashed if the buffer is internalized. */
static void draw_flow(const job *parsed, const job_buffer *buffer, const kf_report *report) {
  long writer = -1, number = 0;
  const char *style = is_internalized(buffer, report) ? "dashed" : "solid";
  EACH (index, parsed->order) {
    const job_launch *launch = &parsed->launches.at[*index];
    if (!launch->range.grid[0] || !launch->range.grid[1] || !launch->range.grid[2]) continue;
    bool read, written;
    find_use(launch, buffer, &read, &written);
    if (read && writer >= 0) {
      printf("  n%ld -> n%ld [style=%s, label=\" ", writer, number, style);
      print_label(buffer->name);
      puts("\"];");
    }
    if (written) writer = number;
    number++;
  }
}

static void draw(const job *parsed, const kf_report *report) {
  puts("digraph launches {\n  node [shape=box];");
  draw_groups(report);
  EACH (buffer, parsed->buffers) draw_flow(parsed, buffer, report);
  for (uint32_t i = 0; i < report->refusal_count; i++) {
    const kf_refusal *refusal = &report->refusals[i];
    printf("  n%u -> n%u [color=red, fontcolor=red, arrowhead=tee, label=\" ", refusal->first,
           refusal->second);
    print_label(refusal->reason);
    puts("\"];");
  }
  puts("}");
}

static kf_status explain(stage *loaded, const options *chosen) {
  KF_TRY(stage_load(loaded, chosen, chosen->jobs[0]));
  kf_sequence *sequence;
  kf_report *report;
  KF_TRY(stage_finish_region(loaded, 0, &sequence));
  KF_TRY(kf_sequence_report(sequence, &report));
  kf_status status = KF_OK;
  if (chosen->dot)
    draw(&loaded->job, report);
  else if (chosen->json)
    status = print_json(report_json(loaded, report));
  else
    fputs(report->text, stdout);
  kf_report_free(report);
  return status;
}

int explain_command(int argc, char **argv) {
  static const struct argp_option accepted[] = {DEVICE_OPTION,
                                                SOURCE_OPTION,
                                                JSON_OPTION,
                                                {"dot", OPTION_DOT, NULL, 0, "print a Graphviz graph", 0},
                                                {0}};
  options chosen = parse_options(argc, argv, accepted, 1,
                                 "Plans a job without running it, and shows its groups, where each buffer "
                                 "lives, and why launches stay apart.");
  stage loaded = {0};
  return stage_conclude(&loaded, explain(&loaded, &chosen), chosen.jobs[0]);
}
