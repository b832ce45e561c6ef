/* Every run gets the same input, and caches that start empty: kfuse's, and the driver's for PTX. Its output
 * goes to a file, so that no terminal sets its pace. */
#include "compare_run.h"

#include "commands.h"
#include "support/file.h"
#include "support/timing.h"
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <math.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

enum { OPEN_FOLDERS = 8 };

static volatile sig_atomic_t interruption;
static _Atomic pid_t child;

static void interrupt(int signal) {
  interruption = signal;
  if (child) kill(child, signal);
}

typedef struct path {
  char text[PATH_MAX];
} path;

static path path_of(const testbed *bed, const char *name) {
  path result;
  (void)snprintf(result.text, sizeof result.text, "%s/%s", bed->folder, name);
  return result;
}

kf_status testbed_open(testbed *bed, char **program) {
  struct stat input;
  bool is_file = fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode);
  *bed = (testbed){.program = program, .input_offset = is_file ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1};
  char parent[PATH_MAX];
  const char *wanted = getenv("TMPDIR");
  if (!wanted || !*wanted) wanted = "/tmp";
  if (!realpath(wanted, parent) ||
      snprintf(bed->folder, sizeof bed->folder, "%s/kfuse-compare-XXXXXX", parent) >=
          (int)sizeof bed->folder ||
      !mkdtemp(bed->folder)) {
    *bed->folder = 0;
    return kf_fail(KF_INVALID_ARGUMENT, "cannot make a folder in %s: %s", wanted, strerror(errno));
  }
  const int signals[] = {SIGINT, SIGTERM, SIGHUP};
  for (size_t i = 0; i < KF_COUNT(signals); i++)
    if (signal(signals[i], interrupt) == SIG_IGN) (void)signal(signals[i], SIG_IGN);
  bool failed = setenv("KFUSE_CACHE_DIR", path_of(bed, "kfuse-cache").text, 1) ||
                setenv("CUDA_CACHE_PATH", path_of(bed, "driver-cache").text, 1) ||
                setenv(PROBE_VARIABLE, bed->folder, 1);
  return failed ? kf_out_of_memory() : KF_OK;
}

static int remove_file(const char *name, const struct stat *about, int kind, struct FTW *place) {
  (void)about, (void)kind, (void)place;
  return remove(name);
}

void testbed_close(testbed *bed) {
  if (*bed->folder) nftw(bed->folder, remove_file, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
  *bed->folder = 0;
}

static int spawn(const testbed *bed, pid_t *started) {
  const int writing = O_WRONLY | O_CREAT | O_TRUNC;
  posix_spawn_file_actions_t files;
  int error = posix_spawn_file_actions_init(&files);
  if (error) return error;
  if (bed->input_offset < 0 || lseek(STDIN_FILENO, bed->input_offset, SEEK_SET) < 0)
    error = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (!error)
    error = posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, path_of(bed, "out").text, writing, 0600);
  if (!error)
    error = posix_spawn_file_actions_addopen(&files, STDERR_FILENO, path_of(bed, "err").text, writing, 0600);
  if (!error) error = posix_spawnp(started, bed->program[0], &files, NULL, bed->program, environ);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

static kf_status execute(const testbed *bed, program_run *run) {
  pid_t started = 0;
  run->start = kf_seconds_now();
  int error = interruption ? 0 : spawn(bed, &started);
  if (error) return kf_fail(KF_NOT_FOUND, "cannot run %s: %s", bed->program[0], strerror(error));
  child = started;
  if (started && waitpid(started, &run->outcome, 0) < 0) error = errno;
  run->end = kf_seconds_now();
  child = 0;
  if (error) return kf_fail(KF_INTERNAL, "cannot wait for %s: %s", bed->program[0], strerror(error));
  return interruption ? kf_fail(KF_INVALID_STATE, "stopped by a signal: %s", strsignal(interruption)) : KF_OK;
}

static kf_status execute_with_shim(const testbed *bed, program_run *run) {
  const char *preloaded = getenv("LD_PRELOAD");
  char *before = preloaded ? strdup(preloaded) : NULL;
  kf_status status = preloaded && !before ? kf_out_of_memory() : preload_shim();
  if (!status) status = execute(bed, run);
  if (before ? setenv("LD_PRELOAD", before, 1) : unsetenv("LD_PRELOAD"))
    kf_keep_first(&status, kf_out_of_memory());
  free(before);
  return status;
}

static kf_status read_records(const testbed *bed, const char *name, size_t size, void *records,
                              size_t *count) {
  KF_TRY(kf_read_file(path_of(bed, name).text, PTRDIFF_MAX / 2, (char **)records, count));
  *count /= size;
  return KF_OK;
}

static kf_status read_results(const testbed *bed, program_run *run) {
  char *bytes;
  size_t size;
  KF_TRY(read_records(bed, PROBE_BOARD_FILE, 1, (void *)&bytes, &size));
  if (size == sizeof run->board) memcpy(&run->board, bytes, size);
  free(bytes);
  KF_TRY(read_records(bed, "out", 1, (void *)&bytes, &size));
  run->output_digest = XXH3_64bits(bytes, size);
  free(bytes);
  KF_TRY(read_records(bed, "err", 1, (void *)&bytes, &size));
  while (size && bytes[size - 1] == '\n') bytes[--size] = 0;
  const char *line = memrchr(bytes, '\n', size);
  (void)snprintf(run->last_error_line, sizeof run->last_error_line, "%s", line ? line + 1 : bytes);
  free(bytes);
  KF_TRY(read_records(bed, PROBE_RECEIPTS_FILE, sizeof *run->receipts, (void *)&run->receipts,
                      &run->receipt_count));
  return read_records(bed, PROBE_REMARKS_FILE, sizeof *run->remarks, (void *)&run->remarks,
                      &run->remark_count);
}

kf_status testbed_run(const testbed *bed, const probe_orders *orders, program_run *run) {
  /* A program that is linked with the shim has it even where it is not preloaded. */
  *run = (program_run){.board.orders = orders ? *orders : (probe_orders){.is_plain = true}};
  KF_TRY(kf_write_file(path_of(bed, PROBE_BOARD_FILE).text, &run->board, sizeof run->board));
  KF_TRY(kf_write_file(path_of(bed, PROBE_RECEIPTS_FILE).text, NULL, 0));
  KF_TRY(kf_write_file(path_of(bed, PROBE_REMARKS_FILE).text, NULL, 0));
  KF_TRY(orders ? execute_with_shim(bed, run) : execute(bed, run));
  return read_results(bed, run);
}

void program_run_free(program_run *run) {
  free(run->receipts);
  free(run->remarks);
}

/* Through pinned or managed memory, a program may receive its results with no copy. */
static double loop_end(const program_run *run) {
  const probe_board *board = &run->board;
  double end =
      board->last_copy > board->first_launch || !board->has_host_memory ? board->last_copy : board->last_wait;
  return board->launches && end > board->first_launch ? end : NAN;
}

double loop_seconds(const program_run *run) { return loop_end(run) - run->board.first_launch; }
double seconds_after_loop(const program_run *run) { return run->end - loop_end(run); }
