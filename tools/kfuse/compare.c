/* kfuse compare: runs a program plain and fused. Runs that hash or profile are not timed, and timed runs do
 * neither. More plain runs are made only to explain a difference. */
#include "commands.h"
#include "compare_report.h"

#include <math.h>

enum { OPTION_RUNS = 512, OPTION_NO_TIMES, OPTION_COMPILE_SECONDS };
enum { MORE_PLAIN_RUNS = 3, MOST_WARMINGS = 4, MOST_TIMED_RUNS = 1000, DEFAULT_COMPILE_SECONDS = 20 };
enum { EXIT_DIFFERENT = 1, EXIT_TROUBLE = 2, EXIT_UNDECIDED = 3 };

typedef struct request {
  char **program;
  bool as_json, is_untimed;
  double timed_runs, compile_seconds;
} request;

static double read_number(struct argp_state *state, const char *option, const char *text, double most) {
  char *end;
  double number = strtod(text, &end);
  if (*end || !(number >= 1 && number <= most) || number != floor(number))
    argp_error(state, "%s takes a whole number from 1 to %.0f, not '%s'", option, most, text);
  return number;
}

static error_t parse_option(int key, char *argument, struct argp_state *state) {
  request *wanted = state->input;
  switch (key) {
  case ARGP_KEY_INIT: state->child_inputs[0] = (void *)&wanted->program; return 0;
  case OPTION_JSON: wanted->as_json = true; return 0;
  case OPTION_NO_TIMES: wanted->is_untimed = true; return 0;
  case OPTION_RUNS: wanted->timed_runs = read_number(state, "--runs", argument, MOST_TIMED_RUNS); return 0;
  case OPTION_COMPILE_SECONDS:
    wanted->compile_seconds = read_number(state, "--compile-seconds", argument, INT_MAX);
    return 0;
  default: return ARGP_ERR_UNKNOWN;
  }
}

/* Sets `index` to the run, unless it names a faster one already. */
static kf_status add_run(const testbed *bed, const probe_orders *orders, comparison *done, size_t *index) {
  if (!TRY_PUSH(done->runs, (program_run){0})) return kf_out_of_memory();
  size_t added = done->runs.count - 1;
  KF_TRY(testbed_run(bed, orders, &done->runs.at[added]));
  if (!index) return KF_OK;
  const program_run *run = &done->runs.at[added], *best = &done->runs.at[*index];
  bool has_loop = orders && !isnan(loop_seconds(run) + loop_seconds(best));
  if (!*index ||
      (has_loop ? loop_seconds(run) < loop_seconds(best) : process_seconds(run) < process_seconds(best)))
    *index = added;
  return KF_OK;
}

static bool is_explained(const judgement *found) {
  return found->bytes != DIFFERS && found->status != DIFFERS;
}

/* A pause ends a region. On a busy machine a short program's regions can therefore differ from those that the
 * run before it had planned, so that nothing fuses by mere chance. */
static kf_status warm_and_check(const testbed *bed, const request *wanted, comparison *done) {
  const probe_orders warming = {.checks = true, .compiler_seconds = wanted->compile_seconds};
  for (int i = 0; i < MOST_WARMINGS; i++) {
    done->checked = 0;
    KF_TRY(add_run(bed, &warming, done, NULL));
    KF_TRY(add_run(bed, &(probe_orders){.checks = true}, done, &done->checked));
    if (LAST(done->runs)->board.fused || LAST(done->runs)->board.held < 2) break;
  }
  return KF_OK;
}

static kf_status make_runs(const testbed *bed, const request *wanted, comparison *done) {
  const probe_orders plain_check = {.is_plain = true, .checks = true};
  int timed_runs = wanted->is_untimed ? 0 : (int)wanted->timed_runs;
  KF_TRY(add_run(bed, &plain_check, done, NULL));
  if (timed_runs) KF_TRY(add_run(bed, &(probe_orders){0}, done, &done->first));
  KF_TRY(warm_and_check(bed, wanted, done));
  for (int i = 0; i < timed_runs; i++) {
    KF_TRY(add_run(bed, NULL, done, &done->bare));
    KF_TRY(add_run(bed, &(probe_orders){.is_plain = true}, done, &done->plain));
    KF_TRY(add_run(bed, &(probe_orders){0}, done, &done->warm));
  }
  if (timed_runs)
    KF_TRY(add_run(bed, &(probe_orders){.checks = true, .profiles = true}, done, &done->profiled));
  KF_TRY(judge(done->runs.at, done->runs.count, &done->judgement));
  for (int i = 0; i < MORE_PLAIN_RUNS && !is_explained(&done->judgement); i++) {
    KF_TRY(add_run(bed, &plain_check, done, NULL));
    KF_TRY(judge(done->runs.at, done->runs.count, &done->judgement));
  }
  return KF_OK;
}

static verdict verdict_of(const comparison *done) {
  const judgement *found = &done->judgement;
  if (!is_explained(found)) return DIFFERENT;
  uint64_t fused = 0;
  EACH (run, done->runs) fused += run->board.fused;
  if (!fused) return NOTHING_FUSED;
  if (found->bytes == VARIES || found->status == VARIES) return VARIES_BY_ITSELF;
  return found->sources ? SAME : NOTHING_RECEIVED;
}

int compare_command(int argc, char **argv) {
  static const struct argp_option accepted[] = {
      JSON_OPTION,
      {"runs", OPTION_RUNS, "N", 0, "take the best of N plain and warm times (default: 1)", 0},
      {"no-times", OPTION_NO_TIMES, NULL, 0, "only compare the results, in three runs or more", 0},
      {"compile-seconds", OPTION_COMPILE_SECONDS, "N", 0,
       "give the compiler this long to warm the cache (default: 20)", 0},
      {0}};
  const struct argp command = {.options = accepted,
                               .parser = parse_option,
                               .children = (const struct argp_child[]){{.argp = &program_arguments}, {0}},
                               .doc = "Runs a program that nvcc built eight times or more, plain and fused. "
                                      "Compares what its host code receives "
                                      "from the device, and times it.\vThe exit status is 0 if the results "
                                      "are the same, 1 if they differ, 2 for "
                                      "an error, and 3 if the runs prove neither."};
  request wanted = {.timed_runs = 1, .compile_seconds = DEFAULT_COMPILE_SECONDS};
  if (argp_parse(&command, argc, argv, ARGP_IN_ORDER, NULL, &wanted)) return EXIT_TROUBLE;
  testbed bed;
  comparison done = {0};
  kf_status status = testbed_open(&bed, wanted.program);
  if (!status) status = make_runs(&bed, &wanted, &done);
  testbed_close(&bed);
  done.verdict = verdict_of(&done);
  if (!status) status = print_comparison(&done, wanted.as_json);
  EACH (run, done.runs) program_run_free(run);
  free(done.runs.at);
  if (conclude(status, NULL)) return EXIT_TROUBLE;
  return done.verdict == SAME ? EXIT_SUCCESS : done.verdict == DIFFERENT ? EXIT_DIFFERENT : EXIT_UNDECIDED;
}
