/* The order of background work, and what it leaves in the caches. Gates keep the planning threads busy for as
 * long as a test likes, so nothing here depends on speed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "cache/allowance.h"
#include "cache/stages.h"
#include "module.h"
#include "support/cores.h"
#include <cmocka.h>
#include <ftw.h>
#include <stdio.h>

#define OK(call) assert_null(call)

static const char source[] = "target triple = \"nvptx64-nvidia-cuda\"\n"
                             "define ptx_kernel void @add(ptr %p, i32 %n) { %v = load i32, ptr %p\n"
                             "  %r = add i32 %v, %n\n store i32 %r, ptr %p\n ret void }\n"
                             "define ptx_kernel void @fenced() { fence seq_cst\n ret void }";

static char folder[] = "/tmp/kfuse-background-XXXXXX";
static kf_device *device;
static void *word;
static kf_kernel *add, *fenced;
static recording pair;
static sem_t gate, arrived;

static void record(kf_kernel *kernel) {
  unsigned char *parameters = recording_reserve(&pair, kernel);
  if (kernel == add) memcpy(parameters, (void *)&word, sizeof word);
  recording_commit(&pair, kernel, (kf_range[]){kf_range_1d(1, 1)});
}

static void open_device(void) {
  kf_module *module;
  OK(kf_device_open("host", &device));
  OK(kf_module_load(device, source, strlen(source), &module));
  OK(kf_module_kernel(module, "add", &add));
  OK(kf_module_kernel(module, "fenced", &fenced));
  OK(kf_allocate(device, KF_MEMORY_DEVICE, sizeof(int), 0, &word));
  recording_clear(&pair);
  for (int i = 0; i < 2; i++) record(add);
  recording_read_values(&pair);
}

static int set_up(void **state) {
  (void)state;
  memset(strrchr(folder, '-') + 1, 'X', strlen("XXXXXX"));
  setenv("KFUSE_CACHE_DIR", mkdtemp(folder), 1);
  open_device();
  return sem_init(&gate, 0, 0) || sem_init(&arrived, 0, 0);
}

static int remove_file(const char *path, const struct stat *about, int kind, struct FTW *at) {
  (void)about, (void)kind, (void)at;
  return remove(path);
}

static int tear_down(void **state) {
  (void)state;
  OK(kf_device_close(device));
  return nftw(folder, remove_file, 1, FTW_DEPTH);
}

static void reopen(void) {
  OK(kf_device_close(device));
  open_device();
}

static void add_job(void (*run)(kf_device *, pool_job *), urgency how) {
  pool_job *job = calloc(1, sizeof *job);
  if (!job) abort();
  *job = (pool_job){.run = run, .urgency = how};
  LOCKED(&pool_lock);
  assert_true(pool_add(device, LANE_PLANS, job));
}

static void wait_at_gate(kf_device *owner, pool_job *job) {
  (void)owner, (void)job;
  sem_post(&arrived);
  sem_wait(&gate);
}

static void occupy_threads(void) {
  for (int i = 0; i < spare_cores(); i++) add_job(wait_at_gate, (urgency){0}), sem_wait(&arrived);
}

static void release_threads(int count) {
  while (count--) sem_post(&gate);
}

static void finish(void) {
  release_threads(spare_cores());
  kf_device_wait_for_compiler(device);
}

/* Each variant has a plan of its own. */
static plan_query query(uint64_t variant) {
  return (plan_query){.region = recording_region(&pair, device, KFJIT_VOUCH_NOTHING),
                      .workspace_limit = variant};
}

static void ask(plan_query wanted, urgency how) {
  assert_true(background_request(device, &pair, &wanted, how));
}

static bool is_planning(plan_query wanted) { return background_is_planning(device, &wanted); }

static double started[3];
static _Atomic int start_count;

static void note_start(kf_device *owner, pool_job *job) {
  (void)owner;
  started[start_count++] = job->urgency.worth;
  sem_post(&arrived);
}

static void the_worthiest_job_starts_first_and_a_speculative_one_last(void **state) {
  (void)state;
  occupy_threads();
  add_job(note_start, (urgency){.worth = 9, .is_speculative = true});
  add_job(note_start, (urgency){.worth = 1});
  add_job(note_start, (urgency){.worth = 2});
  release_threads(1);
  for (int i = 0; i < 3; i++) sem_wait(&arrived);
  assert_memory_equal(started, ((double[]){2, 1, 9}), sizeof started);
  finish();
}

static void a_full_queue_drops_the_least_worthy_job(void **state) {
  (void)state;
  enum { MANY = 40 };
  occupy_threads();
  ask(query(0), (urgency){.worth = 0});
  ask(query(0), (urgency){.worth = MANY});
  for (int i = 1; i < MANY; i++) ask(query(i), (urgency){.worth = i});
  ask(query(MANY), (urgency){.worth = 0});
  assert_true(is_planning(query(0)) && is_planning(query(MANY - 1)));
  assert_false(is_planning(query(1)) || is_planning(query(MANY)));
  finish();
}

static void other_counters_replace_only_a_speculative_job(void **state) {
  (void)state;
  plan_query plain = query(0), counting = plain;
  counting.region.is_counter = (bool[]){false, true, false, true};
  occupy_threads();
  ask(plain, (urgency){.is_speculative = true});
  ask(counting, (urgency){0});
  assert_false(is_planning(plain));
  ask(plain, (urgency){0});
  assert_true(is_planning(plain) && is_planning(counting));
  uint64_t version = device->background.version;
  finish();
  assert_int_equal(device->plans.made, 2);
  assert_int_not_equal(device->background.version, version);
}

static void twins_make_one_plan_if_the_hurry_costs_nothing(void **state) {
  (void)state;
  plan_query patient = query(0), hurried = patient;
  hurried.hurried = true;
  occupy_threads();
  ask(patient, (urgency){.worth = 2});
  assert_false(is_planning(hurried));
  ask(hurried, (urgency){.worth = 3});
  add_job(note_start, (urgency){.worth = 1});
  start_count = 0;
  release_threads(1);
  sem_wait(&arrived);
  finish();
  assert_int_equal(device->plans.made, 1);
  hurried.wants_provisional = true;
  assert_null(plan_find(device, &hurried));
  assert_null(plan_load(device, &hurried));
}

static void assert_entry(uint64_t key, const char *expected) {
  kfjit_code entry;
  assert_true(disk_cache_read(&device->disk, (kfjit_key){.low = key}, &entry));
  assert_string_equal(entry.bytes, expected);
  free(entry.bytes);
}

static void a_write_waits_for_no_plan_and_outlasts_closing(void **state) {
  (void)state;
  occupy_threads();
  background_write(device, (kfjit_key){.low = 1}, "one", 3);
  kfjit_code entry;
  while (!disk_cache_read(&device->disk, (kfjit_key){.low = 1}, &entry)) usleep(1000);
  free(entry.bytes);
  finish();
  background_write(device, (kfjit_key){.low = 2}, "old", 3);
  background_write(device, (kfjit_key){.low = 2}, "new", 3);
  reopen();
  assert_entry(1, "one");
  assert_entry(2, "new");
}

static void reading_waits_for_no_plan_and_is_not_repeated(void **state) {
  (void)state;
  occupy_threads();
  assert_false(kf_device_transfers_are_ready(device));
  while (!kf_device_transfers_are_ready(device)) usleep(1000);
  finish();
  reopen();
  assert_true(kf_device_transfers_are_ready(device));
}

static bool find_nothing(void *context, kfjit_key key, kfjit_resources *resources) {
  (void)context, (void)key, (void)resources;
  return false;
}

static kf_status meet(void *barrier, kfjit_key key, const kfjit_code *code, kfjit_resources *resources) {
  (void)key, (void)code, (void)resources;
  pthread_barrier_wait(barrier);
  return KF_OK;
}

/* The test would hang otherwise. */
static void the_kernels_of_one_plan_are_compiled_at_once(void **state) {
  (void)state;
  record(fenced);
  for (int i = 0; i < 3; i++) record(add);
  recording_read_values(&pair);
  pthread_barrier_t both;
  pthread_barrier_init(&both, NULL, 2);
  kfjit_code_store store = {.find = find_nothing, .add = meet, .context = &both, .is_thread_safe = true};
  plan_query wanted = query(0);
  kfjit_plan *plan;
  OK(kfjit_plan_create(device->jit, &wanted.region, &(kfjit_options){.always = true}, &store, &plan));
  assert_true(plan->step_count == 3 && plan->steps[0].fused && plan->steps[2].fused);
  kfjit_plan_destroy(plan);
}

static void a_search_that_is_cut_off_is_allowed_less_until_it_fits(void **state) {
  (void)state;
  double allowed = next_allowance((cut_off){.ran = 0.1, .process = 1});
  assert_true(allowed > 0.5 && allowed < 1);
  assert_true(next_allowance((cut_off){.allowed = allowed, .ran = 1, .process = 1}) <= allowed / 2);
  assert_true(next_allowance((cut_off){.ran = 0.1, .process = 1, .rivals = 4}) <= 0.25);
  assert_true(next_allowance((cut_off){.allowed = allowed, .process = 1}) == allowed);
  assert_true(next_allowance((cut_off){.ran = 1, .process = 1, .awaits_code = true}) == 0);
}

static void a_search_keeps_to_its_allowance(void **state) {
  (void)state;
  code_client client = {.device = device};
  kfjit_code_store store = code_store(&client);
  plan_query wanted = query(0);
  for (int is_limited = 0; is_limited < 2; is_limited++) {
    kfjit_options options = {.effort = is_limited ? 1e-9 : 0};
    kfjit_plan *plan;
    OK(kfjit_plan_create(device->jit, &wanted.region, &options, &store, &plan));
    assert_int_equal(plan->step_count, 1 + is_limited);
    assert_int_equal(plan_fit(plan, &wanted), is_limited ? 0 : BEST_FIT);
    assert_true(plan_fit(plan, &(plan_query){.takes_stinted = true}));
    kfjit_plan_destroy(plan);
  }
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {CASE(the_worthiest_job_starts_first_and_a_speculative_one_last),
                                     CASE(a_full_queue_drops_the_least_worthy_job),
                                     CASE(other_counters_replace_only_a_speculative_job),
                                     CASE(twins_make_one_plan_if_the_hurry_costs_nothing),
                                     CASE(a_write_waits_for_no_plan_and_outlasts_closing),
                                     CASE(reading_waits_for_no_plan_and_is_not_repeated),
                                     CASE(the_kernels_of_one_plan_are_compiled_at_once),
                                     CASE(a_search_that_is_cut_off_is_allowed_less_until_it_fits),
                                     CASE(a_search_keeps_to_its_allowance)};
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  recording_free(&pair);
  return failures;
}
