/* Usage: kfuse-conformance DEVICE [PATTERN] */
#include "harness.h"

#include <fnmatch.h>
#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_TESTS = 256, EXIT_SKIPPED = 77 };

fixture f;
const char *device_name;
static struct CMUnitTest tests[MAX_TESTS];
static size_t test_count;
static char program[PATH_MAX], scratch_folder[] = "/tmp/kfuse-test-XXXXXX";
static kf_report *held_report;
static bool is_child;

void check_contains(const char *text, const char *words, const char *file, int line) {
  if (text && strstr(text, words)) return;
  print_error("expected \"%s\" in \"%s\"\n", words, text ? text : "(null)");
  _fail(file, line);
}

void check_status(kf_status status, kf_code code, const char *words, const char *file, int line) {
  bool expected = kf_status_code(status) == code && strstr(kf_status_message(status), words);
  if (!expected)
    print_error("expected code %d with \"%s\", but got %d: %s\n", code, words, kf_status_code(status),
                kf_status_message(status));
  kf_status_free(status);
  if (!expected) _fail(file, line);
}

const uint32_t *download(const void *array) {
  static uint32_t words[N];
  OK(kf_device_wait(f.device));
  OK(kf_download(f.helper, words, array, BYTES));
  OK(kf_queue_wait(f.helper));
  return words;
}

void upload(void *array, const uint32_t words[N]) {
  OK(kf_upload(f.helper, array, words, BYTES));
  OK(kf_queue_wait(f.helper));
}

void check_affine(const uint32_t *array, uint32_t k, uint32_t c, const char *file, int line) {
  const uint32_t *words = download(array);
  for (int i = 0; i < N; i++) {
    if (words[i] == input(i) * k + c) continue;
    print_error("element %d is %u, not %u\n", i, words[i], input(i) * k + c);
    _fail(file, line);
  }
}

bool on_cuda(void) { return strncmp(device_name, "cuda", 4) == 0; }

const char *data_path(const char *name) {
  static char path[2 * PATH_MAX];
  (void)snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(program, '/') - program), program, name);
  return path;
}

const char *new_folder(void) {
  static char path[PATH_MAX];
  (void)snprintf(path, sizeof path, "%s/XXXXXX", scratch_folder);
  assert_non_null(mkdtemp(path));
  return path;
}

kf_kernel *kernel(const char *name) {
  kf_kernel *found;
  OK(kf_module_kernel(f.module, name, &found));
  return found;
}

kf_queue *new_queue(unsigned flags) {
  kf_queue *queue;
  OK(kf_queue_create(f.device, flags, &queue));
  return queue;
}

uint32_t *new_array(void) {
  static const uint32_t zeros[N];
  void *array;
  OK(kf_allocate(f.device, KF_MEMORY_DEVICE, BYTES, 0, &array));
  upload(array, zeros);
  return array;
}

uint32_t *new_indices(bool within_block) {
  uint32_t indices[N], *array = new_array();
  for (int i = 0; i < N; i++) indices[i] = (uint32_t)(!within_block ? N - 1 - i : (i ^ 1) < N ? i ^ 1 : i);
  upload(array, indices);
  return array;
}

kf_status try_affine(kf_queue *queue, const uint32_t *in, uint32_t *out, uint32_t k) {
  kf_kernel *found;
  kf_status status = kf_module_kernel(f.module, "affine", &found);
  return status ? status : KF_LAUNCH(queue, found, RANGE, in, out, k, N);
}

void chain(kf_queue *queue) {
  affine(queue, f.x, f.t, 3);
  affine(queue, f.t, f.o, 5);
}

void fused_chain(void) {
  OK(kf_fusion_start(f.queue));
  chain(f.queue);
  OK(kf_discard(f.queue, f.t, BYTES));
  OK(kf_fusion_complete(f.queue, 0));
}

const kf_report *last_report(kf_queue *queue) {
  kf_report_free(held_report);
  OK(kf_queue_report(queue, &held_report));
  return held_report;
}

const kf_buffer *find_buffer(const kf_report *report, const void *pointer) {
  uint32_t i = 0;
  while (i < report->buffer_count && report->buffers[i].pointer != pointer) i++;
  if (i == report->buffer_count) fail_msg("no buffer at %p in %s", pointer, report->text);
  return &report->buffers[i];
}

pid_t start_child(const char *test) {
  pid_t child;
  char *arguments[] = {program, (char *)device_name, (char *)test, NULL};
  assert_int_equal(posix_spawn(&child, program, NULL, NULL, arguments, environ), 0);
  return child;
}

void assert_child_passes(pid_t child) {
  int outcome;
  assert_int_equal(waitpid(child, &outcome, 0), child);
  assert_int_equal(outcome, 0);
}

static void open_fixture(void) {
  OK(kf_device_open(device_name, &f.device));
  OK(kf_module_load_file(f.device, data_path("conformance.bc"), &f.module));
  f.queue = new_queue(KF_QUEUE_ENABLE_FUSION);
  f.helper = new_queue(0);
  f.x = new_array(), f.t = new_array(), f.u = new_array(), f.o = new_array();
  uint32_t words[N];
  for (int i = 0; i < N; i++) words[i] = input(i);
  upload(f.x, words);
}

static int tear_down(__attribute__((unused)) void **state) {
  kf_report_free(held_report);
  held_report = NULL;
  kf_device *device = f.device;
  f = (fixture){0};
  OK(kf_device_close(device));
  return 0;
}

void reopen(const char *variable, const char *value) {
  tear_down(NULL);
  if (variable) assert_int_equal(value ? setenv(variable, value, 1) : unsetenv(variable), 0);
  open_fixture();
}

/* The tests are about the queue, so they do not leave fusion to the cost model. */
static void reset_environment(void) {
  static const char *const variables[] = {
      "KFUSE_DISABLE",         "KFUSE_LOG",    "KFUSE_DUMP",       "KFUSE_PLAN",
      "KFUSE_WORKSPACE_LIMIT", "KFUSE_DEVICE", "KFUSE_CACHE_LIMIT"};
  for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) unsetenv(variables[i]);
  setenv("KFUSE_CACHE_DIR", scratch_folder, 1);
  setenv("KFUSE_POLICY", "always", 1);
  setenv("KFUSE_HOST_SHUFFLE", "1", 0);
}

static int set_up(__attribute__((unused)) void **state) {
  if (!is_child) reset_environment();
  open_fixture();
  return 0;
}

void register_test(const char *name, CMUnitTestFunction function) {
  if (test_count == MAX_TESTS) abort();
  tests[test_count++] = (struct CMUnitTest){name, function, set_up, tear_down, NULL};
}

static int remove_file(const char *path, const struct stat *about, int kind, struct FTW *place) {
  (void)about, (void)kind, (void)place;
  return remove(path);
}

/* A GPU that is not there is skipped. One that is stays open, since making its context anew is slow. */
static int run_on_device(size_t count) {
  kf_device *device;
  kf_status status = kf_device_open(device_name, &device);
  bool missing = on_cuda() && kf_status_code(status) == KF_NOT_FOUND;
  if (missing) printf("skipped: %s\n", kf_status_message(status));
  kf_status_free(status);
  int result =
      missing ? EXIT_SKIPPED : _cmocka_run_group_tests(device_name, tests, count, NULL, NULL) || !count;
  kf_status_free(kf_device_close(device));
  return result;
}

int main(int argc, char **argv) {
  if (argc < 2 || !realpath("/proc/self/exe", program)) {
    fprintf(stderr, "Usage: %s DEVICE [PATTERN]\n", argv[0]);
    return 2;
  }
  device_name = argv[1];
  const char *pattern = argc > 2 ? argv[2] : "*";
  is_child = fnmatch("child_*", pattern, 0) == 0;
  size_t chosen = 0;
  for (size_t i = 0; i < test_count; i++)
    if (fnmatch(pattern, tests[i].name, 0) == 0 && (is_child || fnmatch("child_*", tests[i].name, 0) != 0))
      tests[chosen++] = tests[i];
  if (is_child) return _cmocka_run_group_tests(pattern, tests, chosen, NULL, NULL) || !chosen;

  if (!mkdtemp(scratch_folder)) return 2;
  reset_environment();
  int result = run_on_device(chosen);
  nftw(scratch_folder, remove_file, 8, FTW_DEPTH | FTW_PHYS);
  return result;
}
