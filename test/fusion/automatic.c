/* The automatic mode, and the environment variables. */
#include "harness.h"

#include <glob.h>
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

TEST(an_automatic_queue_fuses_at_each_wait) {
  kf_queue *queue = new_queue(KF_QUEUE_AUTOMATIC);
  OK(kf_scratch_mark(queue, f.t, BYTES));
  for (uint64_t step = 1; step <= 3; step++) {
    chain(queue);
    assert_false(kf_queue_in_fusion_mode(queue));
    OK(kf_queue_wait(queue));
    assert_launches(queue, 2 * step, step);
  }
  assert_affine(f.t, 3, 1);
  assert_affine(f.o, 15, 6);
}

TEST(launches_run_unfused_while_their_fusion_compiles) {
  setenv("KFUSE_CACHE_DIR", new_folder(), 1);
  reopen("KFUSE_POLICY", NULL);
  kf_queue *queue = new_queue(KF_QUEUE_AUTOMATIC);
  chain(queue);
  assert_affine(f.o, 15, 6);
  assert_launches(queue, 2, 2);
  assert_contains(last_report(queue)->unfused_because, "background");
  kf_device_wait_for_compiler(f.device);
  OK(kf_fill(f.queue, f.o, "", 1, BYTES));
  OK(kf_queue_wait(f.queue));
  chain(queue);
  assert_affine(f.o, 15, 6);
  assert_launches(queue, 4, 3);
}

TEST(an_explicit_complete_does_not_settle_for_the_stand_by) {
  setenv("KFUSE_CACHE_DIR", new_folder(), 1);
  reopen("KFUSE_POLICY", NULL);
  kf_queue *queue = new_queue(KF_QUEUE_AUTOMATIC);
  chain(queue);
  OK(kf_fusion_start(queue));
  chain(queue);
  OK(kf_fusion_complete(queue, 0));
  assert_launches(queue, 4, 3);
  assert_affine(f.o, 15, 6);
}

TEST(the_automatic_window_is_bounded) {
  kf_queue *queue = new_queue(KF_QUEUE_AUTOMATIC);
  for (int i = 0; i <= KF_QUEUE_WINDOW; i++) affine(queue, f.x, f.x, 1);
  kf_queue_statistics done = kf_queue_get_statistics(queue);
  assert_int_equal(done.launches_queued, KF_QUEUE_STRETCH);
  assert_true(done.launches_run <= KF_QUEUE_STRETCH / 4);
  assert_string_equal(last_report(queue)->ended_by, "a full window");
  assert_affine(f.x, 1, KF_QUEUE_WINDOW + 1);
}

TEST(sent_launches_stay_in_their_region_and_do_not_pile_up) {
  kf_queue *queue = new_queue(KF_QUEUE_AUTOMATIC);
  for (uint64_t i = 1; i <= 3 * KF_QUEUE_WINDOW; i++) {
    affine(queue, f.x, f.x, 1);
    kf_queue_send(queue);
    assert_launches(queue, i, i);
  }
  assert_int_equal(kf_queue_get_statistics(queue).regions, 0);
  assert_affine(f.x, 1, 3 * KF_QUEUE_WINDOW);
}

static void start_compiling(void) {
  setenv("KFUSE_CACHE_LIMIT", "0", 1);
  reopen("KFUSE_POLICY", NULL);
  kf_queue *queue = new_queue(KF_QUEUE_AUTOMATIC);
  for (uint64_t length = 2; length < 14; length++) {
    for (uint64_t i = 0; i < length; i++) affine(queue, f.x, f.o, 3);
    OK(kf_queue_submit(queue));
  }
}

TEST(a_module_may_be_unloaded_while_its_fusion_compiles) {
  start_compiling();
  OK(kf_module_unload(f.module));
  assert_affine(f.o, 3, 1);
}

TEST(child_exits_while_compiling) {
  start_compiling();
  exit(0);
}

TEST(a_process_may_exit_while_a_fusion_compiles) {
  assert_child_passes(start_child("child_exits_while_compiling"));
}

TEST(fusion_can_be_turned_off) {
  reopen("KFUSE_DISABLE", "1");
  fused_chain();
  assert_launches(f.queue, 2, 2);
  assert_affine(f.o, 15, 6);
  assert_contains(last_report(f.queue)->unfused_because, "KFUSE_DISABLE");
}

TEST(the_log_has_each_new_region_once) {
  reopen("KFUSE_LOG", "1");
  int log = memfd_create("log", 0), saved = dup(STDERR_FILENO);
  dup2(log, STDERR_FILENO);
  fused_chain();
  fused_chain();
  dup2(saved, STDERR_FILENO);
  char text[4096] = "";
  assert_true(pread(log, text, sizeof text - 1, 0) > 0);
  close(log);
  close(saved);
  assert_contains(text, "kfuse: 2 recorded launches became 1 launch");
  assert_null(strstr(text + 1, "kfuse: "));
}

TEST(plans_and_code_can_be_dumped) {
  char pattern[PATH_MAX];
  (void)snprintf(pattern, sizeof pattern, "%s/made", new_folder());
  reopen("KFUSE_DUMP", pattern);
  fused_chain();
  (void)snprintf(pattern, sizeof pattern, "%s/*", getenv("KFUSE_DUMP"));
  glob_t found;
  assert_int_equal(glob(pattern, 0, NULL, &found), 0);
  assert_true(found.gl_pathc >= 2);
  globfree(&found);
}

TEST(bad_settings_are_named) {
  kf_device *device;
  setenv("KFUSE_POLICY", "alway", 1);
  FAILS(kf_device_open(device_name, &device), KF_INVALID_ARGUMENT, "KFUSE_POLICY is 'alway'");
  unsetenv("KFUSE_POLICY");
  setenv("KFUSE_WORKSPACE_LIMIT", "-1", 1);
  FAILS(kf_device_open(device_name, &device), KF_INVALID_ARGUMENT, "KFUSE_WORKSPACE_LIMIT");
  assert_null(device);
}
